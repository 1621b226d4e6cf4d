#pragma once

#include "ops/conv/spec.hpp"

namespace caffeine::test {

// At namespace scope: const bool added = add_conv_cases("thin", {{2, 8, 28, 24, 5}});
//
// Makes a test Conv_DEVICE_PROVIDER.GROUP_SIZES_PASS_PRECISION for each provider, with '_' for any
// '-' in its name. It checks every option under every kind of sink, deterministic or not, and is
// skipped if there is none. `only` names the one provider that the sizes are meant for.
bool add_conv_cases(const std::string& group, const std::vector<ops::ConvSizes>& sizes,
                    const std::string& only = "");

// Whether any of the tests added so far finds an option to check.
bool has_conv_case(const ops::ConvProvider& provider, Device device);

}  // namespace caffeine::test
