#pragma once

#include <fmt/core.h>

#include <sstream>

#include "support/nets.hpp"

namespace caffeine::test {

// Layers are written as `Type bottoms>top settings`, one a line.
inline std::string expand(const std::string& lines) {
  std::istringstream in(lines);
  std::string text;
  int count = 0;
  for (std::string type, wiring, settings; in >> type >> wiring && std::getline(in, settings);) {
    text += fmt::format("layer {{ name: 'l{}' type: '{}' top: '{}'", count++, type, wiring.back());
    for (const char bottom : wiring.substr(0, wiring.find('>')))
      text += fmt::format(" bottom: '{}'", bottom);
    if (type.ends_with("onvolution")) {
      const size_t own = std::min(settings.find("param {"), settings.size());
      settings = fmt::format("convolution_param {{ weight_filler {{ type: 'xavier' }} {} }} {}",
                             settings.substr(0, own), settings.substr(own));
    }
    text += settings + " }\n";
  }
  return text;
}

inline std::string net_of(const std::string& body, int channels = 8,
                          const std::string& image = "13, 13") {
  return fmt::format(
             "layer {{ name: 'in' type: 'Input' top: 'x' top: 'l' input_param {{ shape {{ dim: [6, "
             "{}, {}] }} shape {{ dim: 6 }} }} }}\n",
             channels, image) +
         expand(body +
                "\nInnerProduct y>s inner_product_param { num_output: 4 weight_filler { type: "
                "'xavier' } }\nSoftmaxWithLoss sl>z \n");
}

inline std::unique_ptr<Net> filled_net(const std::string& text, const NetOptions& options) {
  auto net = make_net(text, options);
  fill_inputs(*net);
  perturb_parameters(*net);
  return net;
}

}  // namespace caffeine::test
