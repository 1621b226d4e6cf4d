#include "io/prototxt.hpp"

#include <fmt/format.h>
#include <google/protobuf/io/tokenizer.h>

#include <algorithm>
#include <vector>

#include "caffeine/proto.hpp"
#include "core/allocator.hpp"
#include "core/require.hpp"
#include "io/files.hpp"
#include "io/nearest_name.hpp"
#include "io/printable.hpp"

namespace caffeine::io {
namespace {

namespace pb = google::protobuf;

constexpr size_t kMaxTextBytes = size_t{64} << 20;
constexpr int kMaxNesting = 32;

struct Fault {
  int line = 0;  // from 1
  std::string message;
  std::string culprit;  // a word at or before the line: the parser often reports the next token
};

struct FirstFault : pb::io::ErrorCollector {
  void AddError(int line, int /*column*/, const std::string& message) override {
    if (fault.message.empty()) fault = {line + 1, message};
  }
  Fault fault;
};

std::string quoted_part(const std::string& message, int index) {
  size_t begin = 0;
  for (int quotes = 0; quotes <= 2 * index; ++quotes) begin = message.find('"', begin) + 1;
  return message.substr(begin, message.find('"', begin) - begin);
}

std::string suggestion(const std::string& name, const std::vector<std::string>& known) {
  const std::string nearest = nearest_name(name, known);
  return nearest.empty() ? "" : fmt::format("; did you mean \"{}\"?", nearest);
}

std::string explain_unknown_field(const std::string& type_name, const std::string& name) {
  const pb::Descriptor* type =
      pb::DescriptorPool::generated_pool()->FindMessageTypeByName(type_name);
  const pb::Descriptor* net = NetParameter::descriptor();
  const pb::Descriptor* solver = SolverParameter::descriptor();
  const std::string fact = fmt::format("{} has no field \"{}\"", type->name(), printable(name));
  if (type == net && solver->FindFieldByName(name)) return fact + "; is this a solver, not a net?";
  if (type == solver && net->FindFieldByName(name)) return fact + "; is this a net, not a solver?";
  std::vector<std::string> known(type->field_count());
  for (int i = 0; i < type->field_count(); ++i) known[i] = type->field(i)->name();
  return fact + suggestion(name, known);
}

// The parser names the field but not its message; fields of one name have the same values.
std::string explain_unknown_value(const std::string& value, const std::string& field_name) {
  const pb::FileDescriptor* schema = NetParameter::descriptor()->file();
  std::vector<std::string> known;
  for (int i = 0; i < schema->message_type_count() && known.empty(); ++i) {
    const pb::FieldDescriptor* field = schema->message_type(i)->FindFieldByName(field_name);
    const pb::EnumDescriptor* values = field ? field->enum_type() : nullptr;
    for (int j = 0; values && j < values->value_count(); ++j) {
      known.push_back(values->value(j)->name());
    }
  }
  constexpr size_t kMostListed = 8;
  return fmt::format("{} cannot be {}", field_name, printable(value)) +
         (known.empty() || known.size() > kMostListed
              ? suggestion(value, known)
              : fmt::format("; expected one of {}", fmt::join(known, ", ")));
}

Fault explain(const Fault& fault) {
  const std::string& message = fault.message;
  const auto part = [&](int index) { return quoted_part(message, index); };
  if (message.starts_with("Message type") && message.find("no field named") != std::string::npos) {
    return {fault.line, explain_unknown_field(part(0), part(1)), part(1)};
  }
  if (message.starts_with("Unknown enumeration value")) {
    return {fault.line, explain_unknown_value(part(0), part(1)), part(1)};
  }
  if (message.starts_with("Invalid value for boolean field")) {
    return {fault.line,
            fmt::format("{} cannot be {}; expected true or false", part(0), printable(part(1))),
            part(0)};
  }
  if (message.starts_with("Non-repeated field")) {
    return {fault.line, fmt::format("{} is given more than once", part(0)), part(0)};
  }
  if (message.starts_with("Interpreting non ascii")) {
    return {fault.line,
            "a character outside quotes is not ASCII (a curly quote or a no-break space?)"};
  }
  if (message.ends_with("got: ") || message.ends_with("found \"\".")) {
    return {fault.line, "the text ends too early (is a closing brace missing?)"};
  }
  return {fault.line, printable(message, 200)};
}

int line_of(const Fault& fault, std::string_view text) {
  int found = fault.line;
  for (int line = 1; line <= fault.line && !text.empty() && !fault.culprit.empty(); ++line) {
    const std::string_view row = text.substr(0, text.find('\n'));
    if (row.substr(0, row.find('#')).find(fault.culprit) != std::string_view::npos) found = line;
    text.remove_prefix(std::min(row.size() + 1, text.size()));
  }
  return found;
}

}  // namespace

std::string read_prototxt(const std::string& file) { return read_file(file, kMaxTextBytes); }

void parse_prototxt(std::string_view text, const std::string& file, pb::Message& message,
                    pb::TextFormat::ParseInfoTree* places) {
  require(text.size() <= kMaxTextBytes, "{}: the text is over the limit of {}", place(file, 0),
          describe_bytes(kMaxTextBytes));
  // The parser takes a lone CR for a blank, so a comment would swallow the rest of such a file.
  const std::string plain = plain_text(text, file);
  FirstFault collector;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&collector);
  parser.WriteLocationsTo(places);
  parser.SetRecursionLimit(kMaxNesting);
  if (parser.ParseFromString(plain, &message)) return;
  const Fault fault = explain(collector.fault);
  fail("{}: {}", place(file, line_of(fault, plain)), fault.message);
}

}  // namespace caffeine::io
