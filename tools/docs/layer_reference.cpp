// Prints docs/layers.md, from the registered layers and the comments of the schema.
#include <fmt/core.h>
#include <google/protobuf/descriptor.pb.h>

#include <boost/algorithm/string/erase.hpp>
#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <iostream>
#include <map>

#include "caffeine/io.hpp"
#include "caffeine/layer.hpp"

namespace caffeine {
namespace {

namespace pb = google::protobuf;

constexpr const char* kIntroduction = R"(# Layers

Every layer runs on the CPU and on CUDA, and any top may reuse a bottom's name. A label or index
that is out of range stops the pass with the layer, the value and the range.

This page is generated from the layer registry and the comments in `proto/caffeine.proto`:

    cmake --build build --target update_layer_reference
)";

// What a layer's name does not lead to: by default, "Crop" is described by its CropParameter.
struct Extra {
  std::string summary;
  std::vector<std::string> fields;  // of LayerParameter
};

const std::map<std::string, Extra>& extras() {
  static const std::map<std::string, Extra> all{
      {"AbsVal", {"The absolute value."}},
      {"BNLL", {"log(1 + exp(x))."}},
      {"BatchReindex", {"The items of the first bottom at the indices in the second."}},
      {"Data", {"", {"transform_param"}}},
      {"Deconvolution", {"The transpose of a convolution.", {"convolution_param"}}},
      {"EuclideanLoss", {"The sum of squared differences, divided by twice the batch size."}},
      {"Filter", {"The items of each bottom for which the last bottom is not 0."}},
      {"Im2col",
       {"The patches that a convolution would read, along the channel axis.",
        {"convolution_param"}}},
      {"ImageData", {"", {"transform_param"}}},
      {"InfogainLoss", {"", {"loss_param"}}},
      {"LSTM",
       {"Long short-term memory, with gates in the order i, f, o, g. Its state carries over to the "
        "next pass, or with expose_hidden h and c are further bottoms and tops, through which no "
        "gradient passes.",
        {"recurrent_param"}}},
      {"LSTMUnit",
       {"One step of an LSTM: from the cell, the gates' inputs and the flags to the next cell and "
        "hidden state."}},
      {"MultinomialLogisticLoss", {"The mean of -log(p[label]), for probabilities p."}},
      {"RNN",
       {"A recurrent layer with tanh. Its state, h, is carried or exposed as an LSTM's.",
        {"recurrent_param"}}},
      {"SigmoidCrossEntropyLoss",
       {"The cross-entropy of each logit's sigmoid against a target from 0 to 1.", {"loss_param"}}},
      {"Silence", {"Keeps its bottoms from being outputs of the net."}},
      {"Softmax", {"Probabilities from scores, along one axis."}},
      {"Convolution", {"Learned filters over any number of spatial axes."}},
      {"Pooling", {"The maximum or mean of each window, or a value drawn from it."}},
      {"SoftmaxWithLoss",
       {"The cross-entropy of the softmax of the scores against class labels. A second top gets "
        "the probabilities.",
        {"softmax_param", "loss_param"}}},
      {"Split",
       {"A copy of the bottom in each top. A blob can also be read by several layers without it."}},
      {"WindowData", {"", {"transform_param"}}}};
  return all;
}

// On one line, with what Markdown would take for markup escaped.
template <class Described>
std::string comment_of(const Described& described) {
  pb::SourceLocation place;
  described.GetSourceLocation(&place);
  std::string text = place.leading_comments + place.trailing_comments;
  boost::erase_all(text, "\n");
  for (const char* mark : {"*", "|"}) boost::replace_all(text, mark, std::string("\\") + mark);
  return boost::trim_copy(text);
}

std::string count_of(int least, int most) {
  if (most == Layer::kAny) return fmt::format("{} or more", least);
  return least == most ? std::to_string(least) : fmt::format("{} to {}", least, most);
}

void print_field(const pb::FieldDescriptor& field) {
  std::string type =
      field.message_type() != nullptr ? field.message_type()->name() : field.type_name();
  std::string meaning = comment_of(field);
  if (const pb::EnumDescriptor* choices = field.enum_type()) {
    std::vector<std::string> names;
    meaning =
        choices->name() == "Engine" ? "accepted and ignored" : comment_of(*choices) + " " + meaning;
    for (int i = 0; i < choices->value_count(); ++i) {
      names.push_back(choices->value(i)->name());
      const std::string comment = comment_of(*choices->value(i));
      if (!comment.empty()) meaning += fmt::format("<br>{}: {}", names.back(), comment);
    }
    type = boost::join(names, ", ");
  }
  pb::FieldDescriptorProto declared;
  field.CopyTo(&declared);
  boost::trim(meaning);
  if (meaning.starts_with("<br>")) boost::erase_first(meaning, "<br>");
  fmt::print("| `{}` | {}{} | {} | {} |\n", field.name(), field.is_repeated() ? "list of " : "",
             type, field.is_required() ? "required" : declared.default_value(), meaning);
}

void print_fields(const pb::Descriptor& message) {
  const std::string comment = comment_of(message);
  if (!comment.empty()) fmt::print("\n{}\n", comment);
  fmt::print("\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n");
  for (int i = 0; i < message.field_count(); ++i) print_field(*message.field(i));
}

const pb::FieldDescriptor* own_field(const pb::Descriptor& layer, const std::string& type) {
  for (int i = 0; i < layer.field_count(); ++i) {
    const pb::Descriptor* message = layer.field(i)->message_type();
    if (message != nullptr && message->name() == type + "Parameter") return layer.field(i);
  }
  return nullptr;
}

void print_reference(const pb::FileDescriptor& schema) {
  const pb::Descriptor& layer = *schema.FindMessageTypeByName("LayerParameter");
  std::map<std::string, const pb::Descriptor*> blocks;
  fmt::print(
      "{}\n| Type | Bottoms | Tops | Parameters | What it computes |\n|---|---|---|---|---|\n",
      kIntroduction);
  for (const std::string& type : LayerRegistry::LayerTypeList()) {
    Extra extra = extras().contains(type) ? extras().at(type) : Extra{};
    if (const pb::FieldDescriptor* own = own_field(layer, type)) {
      extra.fields.insert(extra.fields.begin(), own->name());
      if (extra.summary.empty()) extra.summary = comment_of(*own->message_type());
    }
    std::vector<std::string> links;
    for (const std::string& field : extra.fields) {
      blocks[field] = layer.FindFieldByName(field)->message_type();
      links.push_back(fmt::format("[{0}](#{0})", field));
    }
    LayerParameter param;
    param.set_type(type);
    const Layer::Arity arity = LayerRegistry::CreateLayer(param)->arity();
    fmt::print("| {} | {} | {} | {} | {} |\n", type, count_of(arity.min_bottoms, arity.max_bottoms),
               count_of(arity.min_tops, arity.max_tops), boost::join(links, ", "), extra.summary);
  }
  for (const auto& [field, message] : blocks) {
    fmt::print("\n## {}\n", field);
    print_fields(*message);
  }
  fmt::print("\n## FillerParameter\n");
  print_fields(*schema.FindMessageTypeByName("FillerParameter"));
}

}  // namespace
}  // namespace caffeine

int main() try {
  google::protobuf::FileDescriptorSet files;
  caffeine::ReadBinaryProto(CAFFEINE_COMMENTED_SCHEMA, files);
  google::protobuf::DescriptorPool pool;
  caffeine::print_reference(*pool.BuildFile(files.file(0)));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
