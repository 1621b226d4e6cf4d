#include "io/old_layers.hpp"

#include <glog/logging.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <vector>

#include "core/require.hpp"

namespace caffeine::io {
namespace {

namespace pb = google::protobuf;
using caffe::V0LayerParameter;
using caffe::V1LayerParameter;
using Names = std::map<std::string, std::string>;

std::string renamed(const Names& names, const std::string& name) {
  const auto found = names.find(name);
  return found == names.end() ? name : found->second;
}

const pb::FieldDescriptor* find_field(const pb::Message& message, const std::string& name) {
  return message.GetDescriptor()->FindFieldByName(name);
}

std::vector<const pb::FieldDescriptor*> given_fields(const pb::Message& message) {
  std::vector<const pb::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return fields;
}

pb::Message& mutable_part(pb::Message& message, const std::string& name) {
  return *message.GetReflection()->MutableMessage(&message, find_field(message, name));
}

// By way of text, so that enums match by name and a single value can join a repeated field.
void copy_field(const pb::Message& from, const pb::FieldDescriptor* field, pb::Message& to,
                const std::string& name) {
  const pb::FieldDescriptor* target = find_field(to, name);
  const int count = field->is_repeated() ? from.GetReflection()->FieldSize(from, field) : 1;
  for (int i = 0; i < count; ++i) {
    std::string value;
    pb::TextFormat::PrintFieldValueToString(from, field, field->is_repeated() ? i : -1, &value);
    const std::string text = field->message_type() ? "{" + value + "}" : value;
    require(pb::TextFormat::ParseFieldValueFromString(text, target, &to), "{} cannot be {}",
            field->name(), value);
  }
}

caffe::ParamSpec& spec_at(LayerParameter& layer, int index) {
  while (layer.param_size() <= index) layer.add_param();
  return *layer.mutable_param(index);
}

// V0 and V1 give these the same names.
template <class OldLayer>
void copy_learning(const OldLayer& old, LayerParameter& layer) {
  layer.mutable_blobs()->MergeFrom(old.blobs());
  for (int i = 0; i < old.blobs_lr_size(); ++i) spec_at(layer, i).set_lr_mult(old.blobs_lr(i));
  for (int i = 0; i < old.weight_decay_size(); ++i) {
    spec_at(layer, i).set_decay_mult(old.weight_decay(i));
  }
}

bool is_learning_field(const std::string& name) {
  return name == "blobs" || name == "blobs_lr" || name == "weight_decay";
}

// V0 keeps every layer's settings in one message; today each type has its own.
void copy_v0_settings(const V0LayerParameter& old, LayerParameter& layer) {
  static const Names kParamOfType{{"concat", "concat_param"},
                                  {"conv", "convolution_param"},
                                  {"data", "data_param"},
                                  {"dropout", "dropout_param"},
                                  {"hdf5_data", "hdf5_data_param"},
                                  {"window_data", "window_data_param"},
                                  {"images", "image_data_param"},
                                  {"infogain_loss", "infogain_loss_param"},
                                  {"lrn", "lrn_param"},
                                  {"innerproduct", "inner_product_param"},
                                  {"pool", "pooling_param"}};
  static const Names kFieldNames{{"biasterm", "bias_term"},
                                 {"kernelsize", "kernel_size"},
                                 {"meanfile", "mean_file"},
                                 {"batchsize", "batch_size"},
                                 {"cropsize", "crop_size"},
                                 {"shuffle_images", "shuffle"},
                                 {"det_fg_threshold", "fg_threshold"},
                                 {"det_bg_threshold", "bg_threshold"},
                                 {"det_fg_fraction", "fg_fraction"},
                                 {"det_context_pad", "context_pad"},
                                 {"det_crop_mode", "crop_mode"}};
  const auto param = kParamOfType.find(old.type());
  pb::Message* settings =
      param == kParamOfType.end() ? nullptr : &mutable_part(layer, param->second);
  for (const pb::FieldDescriptor* field : given_fields(old)) {
    const std::string name = renamed(kFieldNames, field->name());
    if (name == "type" || is_learning_field(name)) continue;
    if (find_field(layer, name)) {
      copy_field(old, field, layer, name);
    } else if (settings && find_field(*settings, name)) {
      copy_field(old, field, *settings, name);
    } else {
      LOG(WARNING) << fmt::format("layer \"{}\": {} means nothing to type \"{}\" and is ignored",
                                  old.name(), field->name(), old.type());
    }
  }
}

}  // namespace

std::string type_from_v1(int type) {
  static const Names kIrregular{{"NONE", ""},
                                {"ABSVAL", "AbsVal"},
                                {"ARGMAX", "ArgMax"},
                                {"BNLL", "BNLL"},
                                {"HDF5_DATA", "HDF5Data"},
                                {"HDF5_OUTPUT", "HDF5Output"},
                                {"LRN", "LRN"},
                                {"MVN", "MVN"},
                                {"RELU", "ReLU"},
                                {"SOFTMAX_LOSS", "SoftmaxWithLoss"},
                                {"TANH", "TanH"}};
  const pb::EnumValueDescriptor* value =
      V1LayerParameter::LayerType_descriptor()->FindValueByNumber(type);
  if (!value) return "";
  if (kIrregular.contains(value->name())) return kIrregular.at(value->name());
  std::string camel_case;
  char previous = '_';
  for (const char letter : value->name()) {
    if (letter != '_') camel_case += previous == '_' ? letter : static_cast<char>(tolower(letter));
    previous = letter;
  }
  return camel_case;
}

std::string type_from_v0(const std::string& type) {
  static const Names kIrregular{{"conv", "convolution"},
                                {"images", "image_data"},
                                {"innerproduct", "inner_product"},
                                {"pool", "pooling"}};
  std::string name = renamed(kIrregular, type);
  for (char& letter : name) letter = static_cast<char>(toupper(static_cast<unsigned char>(letter)));
  V1LayerParameter::LayerType number = V1LayerParameter::NONE;
  return V1LayerParameter::LayerType_Parse(name, &number) ? type_from_v1(number) : "";
}

bool is_padding(const V1LayerParameter& layer) { return layer.layer().type() == "padding"; }

void fold_padding(const V1LayerParameter& padding, int bottom, V1LayerParameter& reader) {
  const std::string& name = padding.layer().name();
  const std::string& type = reader.layer().type();
  require(padding.bottom_size() == 1 && padding.top_size() == 1,
          "padding layer \"{}\" must have one bottom and one top", name);
  require((type == "conv" || type == "pool") && reader.bottom_size() == 1,
          "only a conv or pool layer with one bottom can read padding layer \"{}\"", name);
  reader.mutable_layer()->set_pad(padding.layer().pad());
  reader.set_bottom(bottom, padding.bottom(0));
}

LayerParameter from_old_layer(const V1LayerParameter& old) {
  LayerParameter layer;
  for (const pb::FieldDescriptor* field : given_fields(old)) {
    const std::string& name = field->name();
    if (name != "type" && name != "param" && !is_learning_field(name) && find_field(layer, name)) {
      copy_field(old, field, layer, name);
    }
  }
  copy_learning(old, layer);
  for (int i = 0; i < old.param_size(); ++i) spec_at(layer, i).set_name(old.param(i));
  for (int i = 0; i < old.blob_share_mode_size(); ++i) {
    spec_at(layer, i).set_share_mode(
        static_cast<caffe::ParamSpec::DimCheckMode>(old.blob_share_mode(i)));
  }
  layer.set_type(type_from_v1(old.type()));

  if (old.has_layer()) {
    const V0LayerParameter& v0 = old.layer();
    layer.set_type(type_from_v0(v0.type()));
    require(!layer.type().empty(), "layer \"{}\" has the unknown type \"{}\"", v0.name(),
            v0.type());
    copy_learning(v0, layer);
    copy_v0_settings(v0, layer);
  }
  move_transform_fields(layer, true);
  return layer;
}

bool move_transform_fields(LayerParameter& layer, bool overwrite) {
  bool any = false;
  const auto move_from = [&](pb::Message& source) {
    for (const pb::FieldDescriptor* field : given_fields(source)) {
      const pb::FieldDescriptor* target = find_field(layer.transform_param(), field->name());
      if (!target) continue;
      pb::Message& transform = *layer.mutable_transform_param();
      if (overwrite || !transform.GetReflection()->HasField(transform, target)) {
        copy_field(source, field, transform, field->name());
      }
      source.GetReflection()->ClearField(&source, field);
      any = true;
    }
  };
  if (layer.has_data_param()) move_from(*layer.mutable_data_param());
  if (layer.has_image_data_param()) move_from(*layer.mutable_image_data_param());
  if (layer.has_window_data_param()) move_from(*layer.mutable_window_data_param());
  return any;
}

}  // namespace caffeine::io
