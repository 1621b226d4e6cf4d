// Nets, solvers and layers from text, brought up to today's syntax.
#include <glog/logging.h>

#include <array>
#include <map>

#include "caffeine/io.hpp"
#include "core/require.hpp"
#include "io/old_layers.hpp"
#include "io/prototxt.hpp"

namespace caffeine {
namespace {

using Places = google::protobuf::TextFormat::ParseInfoTree;

int line_of(const Places& places, const char* net_field, int index) {
  return places.GetLocation(NetParameter::descriptor()->FindFieldByName(net_field), index).line + 1;
}

void upgrade_layer(LayerParameter& layer) {
  if (io::move_transform_fields(layer, false)) {
    LOG(WARNING) << fmt::format(
        "layer \"{}\": scale, mean_file, crop_size and mirror belong in transform_param; they are "
        "applied as if they were there, whereas Caffe ignores them",
        layer.name());
  }
  // Old nets list BatchNorm's three statistics as parameters, with any rates.
  if (layer.type() == "BatchNorm" && layer.param_size() == 3) {
    for (caffe::ParamSpec& spec : *layer.mutable_param()) {
      spec.set_lr_mult(0);
      spec.set_decay_mult(0);
    }
  }
}

LayerParameter input_layer(const NetParameter& net) {
  constexpr int kDimsPerInput = 4;
  const int inputs = net.input_size();
  const bool by_shape = net.input_shape_size() > 0;
  require(
      by_shape ? net.input_shape_size() == inputs : net.input_dim_size() == kDimsPerInput * inputs,
      "found {} input, {} input_shape and {} input_dim; expected one input_shape or four "
      "input_dim for each input",
      inputs, net.input_shape_size(), net.input_dim_size());
  LayerParameter layer;
  layer.set_name("input");
  layer.set_type("Input");
  *layer.mutable_top() = net.input();
  auto& shapes = *layer.mutable_input_param()->mutable_shape();
  shapes = net.input_shape();
  for (auto dim = net.input_dim().begin(); shapes.size() < inputs; dim += kDimsPerInput) {
    shapes.Add()->mutable_dim()->Add(dim, dim + kDimsPerInput);
  }
  return layer;
}

NetDefinition upgrade_net(NetParameter param, const std::string& file, const Places& places) {
  google::protobuf::RepeatedPtrField<LayerParameter> layers;
  google::protobuf::RepeatedPtrField<caffe::V1LayerParameter> old_layers;
  layers.Swap(param.mutable_layer());
  old_layers.Swap(param.mutable_layers());
  require(layers.empty() || old_layers.empty(),
          "{}: the net mixes \"layer\" with the older \"layers\"; use one of them",
          io::place(file, line_of(places, "layers", 0)));

  NetDefinition net{std::move(param), file, {}};
  const auto add = [&](LayerParameter layer, int line) {
    upgrade_layer(layer);
    *net.param.add_layer() = std::move(layer);
    net.lines.push_back(line);
  };

  if (net.param.input_size() > 0) {
    const int line = line_of(places, "input", 0);
    add(at(io::place(file, line), [&] { return input_layer(net.param); }), line);
  }
  net.param.clear_input();
  net.param.clear_input_dim();
  net.param.clear_input_shape();

  for (int i = 0; i < layers.size(); ++i) add(std::move(layers[i]), line_of(places, "layer", i));

  std::map<std::string, const caffe::V1LayerParameter*> writers;
  for (int i = 0; i < old_layers.size(); ++i) {
    caffe::V1LayerParameter& old = old_layers[i];
    const int line = line_of(places, "layers", i);
    at(io::place(file, line), [&] {
      for (int bottom = 0; bottom < old.bottom_size(); ++bottom) {
        const caffe::V1LayerParameter* writer = writers[old.bottom(bottom)];
        if (writer && io::is_padding(*writer)) io::fold_padding(*writer, bottom, old);
      }
      if (!io::is_padding(old)) add(io::from_old_layer(old), line);
    });
    for (const std::string& top : old.top()) writers[top] = &old;
  }
  return net;
}

}  // namespace

NetDefinition ReadNet(const std::string& file) { return ParseNet(io::read_prototxt(file), file); }

NetDefinition ParseNet(std::string_view text, const std::string& file) {
  NetParameter param;
  Places places;
  io::parse_prototxt(text, file, param, &places);
  return upgrade_net(std::move(param), file, places);
}

NetDefinition DefineNet(NetParameter param, const std::string& file) {
  return upgrade_net(std::move(param), file, Places());
}

SolverParameter ReadSolver(const std::string& file) {
  return ParseSolver(io::read_prototxt(file), file);
}

SolverParameter ParseSolver(std::string_view text, const std::string& file) {
  SolverParameter solver;
  io::parse_prototxt(text, file, solver);
  if (solver.has_solver_type()) {
    constexpr std::array kTypes{"SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam"};
    const char* type = kTypes.at(solver.solver_type());
    require(!solver.has_type() || solver.type() == type,
            "{}: type is \"{}\" but the older solver_type is {}; remove one of them",
            io::place(file, 0), solver.type(),
            SolverParameter::SolverType_Name(solver.solver_type()));
    solver.set_type(type);
    solver.clear_solver_type();
  }
  return solver;
}

LayerParameter ParseLayer(std::string_view text) {
  LayerParameter layer;
  io::parse_prototxt(text, "", layer);
  upgrade_layer(layer);
  return layer;
}

}  // namespace caffeine
