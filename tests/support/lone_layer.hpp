#pragma once

#include <deque>

#include "caffeine/io.hpp"
#include "caffeine/layer.hpp"
#include "support/nets.hpp"

namespace caffeine::test {

// A layer with Blobs of its own; the bottoms start with normal values.
struct LoneLayer {
  LoneLayer(const std::string& text, const std::vector<Shape>& shapes, int tops = 1,
            DType type = DType::f32)
      : layer(LayerRegistry::CreateLayer(ParseLayer(text))) {
    for (const Shape& shape : shapes) {
      bottom.push_back(&storage.emplace_back(shape, type));
      bottom.back()->set_data_values(normal_values(element_count(shape), storage.size()));
    }
    for (int i = 0; i < tops; ++i) top.push_back(&storage.emplace_back());
  }

  void set_up(Device device = {}) const {
    layer->SetUp(bottom, top, {.device = device, .precision = exact(), .seed = 5});
  }
  Precision exact() const {
    return !bottom.empty() && bottom[0]->type() == DType::f64 ? Precision::fp64 : Precision::fp32;
  }
  Values forward() const {
    layer->Forward(bottom, top);
    return top[0]->data_values();
  }

  std::unique_ptr<Layer> layer;
  std::deque<Blob> storage;
  Blobs bottom;
  Blobs top;
};

}  // namespace caffeine::test
