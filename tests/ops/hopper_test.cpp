#include "support/conv_cases.hpp"

namespace caffeine::test {
namespace {

bool add(const std::string& group, const std::vector<ops::ConvSizes>& sizes) {
  return add_conv_cases(group, sizes, "hopper");
}

// {items, channels, image, filters, kernel, stride, pad, groups, dilation}
const bool added =
    // One to four slices in the last chunk, and rows of each width.
    add("tails", {{2, 16, 9, 24, 3, 1, 1}, {2, 80, 7, 96, 3, 1, 1}, {3, 112, 5, 200}}) &&
    // Lines that share all, some or none of their zeros, and lines shorter than the halo.
    add("halo", {{5, 64, {6, 13}, 64, 3, 1, 1},
                 {3, 32, {5, 9}, 48, 5, 1, {2, 1}},
                 {2, 24, {4, 6}, 16, 3, 1, 3},
                 {9, 40, {3, 1}, 72, 5, 1, 2},
                 {2, 64, {9, 20}, 64, 3, {2, 1}, 3, 1, 3}}) &&
    // Remainders of the stride with no tap, one and several.
    add("strides", {{2, 72, {12, 9}, 40, 4, 2, 1},
                    {2, 32, {11, 13}, 32, 2, 3},
                    {2, 24, {9, 12}, 64, 2, 2},
                    {1, 8, {21, 26}, 24, {8, 5}, 4, {2, 3}},
                    {2, 16, {13, 16}, 16, {4, 6}, {2, 3}, {3, 4}, 1, {3, 2}},
                    {2, 72, {10, 14}, 32, 1, {2, 3}},
                    {2, 16, {14, 15}, 32, 3, 2, 2, 1, 2}}) &&
    add("groups", {{2, 96, 8, 160, 3, 1, 1, 2}, {2, 64, 7, 64, 3, 2, 1, 4}}) &&
    // Few tiles with a long sum, which a cluster shares.
    add("splits", {{1, 512, 7, 200, 3, 1, 1}, {1, 840, {5, 17}, 456}, {1, 256, 6, 256, 4, 2, 1}}) &&
    // Blocks go through several tiles, with and without resident weights, or outnumber the GPU's.
    add("laps", {{7, 8, 101, 8, 3, 1, 1},
                 {7, 8, {122, 123}, 8, 1, 2},
                 {3, 16, 17, 2056},
                 {3, 1536, 13, 1536, 3, 1, 1, 24},
                 {2, 16, 1, 17000}});

}  // namespace
}  // namespace caffeine::test
