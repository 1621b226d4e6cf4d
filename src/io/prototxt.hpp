#pragma once

#include <google/protobuf/text_format.h>

#include <string>
#include <string_view>

#include "io/text.hpp"

namespace caffeine::io {

std::string read_prototxt(const std::string& file);

// Throws the first fault, with its place. `places`, if given, learns where each field stood.
void parse_prototxt(std::string_view text, const std::string& file,
                    google::protobuf::Message& message,
                    google::protobuf::TextFormat::ParseInfoTree* places = nullptr);

}  // namespace caffeine::io
