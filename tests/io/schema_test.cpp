#include <fmt/format.h>
#include <google/protobuf/descriptor.pb.h>

#include <fstream>
#include <set>

#include "caffeine/proto.hpp"
#include "support/devices.hpp"

namespace caffeine {
namespace {

namespace pb = google::protobuf;
using Rows = std::set<std::string>;

std::string default_of(const pb::FieldDescriptor& field) {
  if (!field.has_default_value()) return "-";
  pb::FieldDescriptorProto proto;
  field.CopyTo(&proto);
  const bool quoted = field.type() == pb::FieldDescriptor::TYPE_STRING;
  return quoted ? '"' + proto.default_value() + '"' : proto.default_value();
}

void add_enum(const pb::EnumDescriptor& type, const std::string& scope, Rows& rows) {
  rows.insert(fmt::format("enum\t{}\t{}\t-\t-\t-\t-\t-", scope, type.name()));
  for (int i = 0; i < type.value_count(); ++i) {
    rows.insert(fmt::format("value\t{}\t{}\t-\t-\t{}\t-\t-", type.full_name(),
                            type.value(i)->name(), type.value(i)->number()));
  }
}

void add_message(const pb::Descriptor& type, Rows& rows) {
  rows.insert(fmt::format("message\t{}\t{}\t-\t-\t-\t-\t-", type.file()->package(), type.name()));
  for (int i = 0; i < type.enum_type_count(); ++i) {
    add_enum(*type.enum_type(i), type.full_name(), rows);
  }
  for (int i = 0; i < type.field_count(); ++i) {
    const pb::FieldDescriptor& field = *type.field(i);
    std::string field_type = field.type_name();
    if (field.message_type()) field_type = field.message_type()->full_name();
    if (field.enum_type()) field_type = field.enum_type()->full_name();
    const char* single = field.is_required() ? "required" : "optional";
    rows.insert(fmt::format("field\t{}\t{}\t{}\t{}\t{}\t{}\t{}", type.full_name(), field.name(),
                            field.is_repeated() ? "repeated" : single, field_type, field.number(),
                            default_of(field), field.is_packed() ? "true" : "-"));
  }
}

// schema.tsv lists Caffe's messages, fields, enums and values.
TEST(Schema, HasEveryRowOfCaffes) {
  const pb::FileDescriptor& schema = *NetParameter::descriptor()->file();
  Rows ours{fmt::format("package\t-\t{}\t-\tproto2\t-\t-\t-", schema.package())};
  for (int i = 0; i < schema.enum_type_count(); ++i) {
    add_enum(*schema.enum_type(i), schema.package(), ours);
  }
  for (int i = 0; i < schema.message_type_count(); ++i) add_message(*schema.message_type(i), ours);

  std::ifstream table(CAFFEINE_SOURCE_DIR "/tests/io/schema.tsv");
  std::string row;
  ASSERT_TRUE(std::getline(table, row)) << "the table has no header";
  while (std::getline(table, row)) EXPECT_TRUE(ours.contains(row)) << row;
}

TEST(Schema, LeavesRoomForUsersLayersClearOfForks) {
  EXPECT_TRUE(LayerParameter::descriptor()->IsExtensionNumber(1'000'000));
  for (const int used_by_a_fork : {202, 10001, 8266711}) {
    EXPECT_FALSE(LayerParameter::descriptor()->IsExtensionNumber(used_by_a_fork));
  }
}

}  // namespace
}  // namespace caffeine
