#include "support/conv_cases.hpp"

// Sizes that take our own kernels through their loops more than once, and to their edges.
namespace caffeine::test {
namespace {

// {items, channels, image, filters, kernel, stride, pad, groups, dilation, real channels}
const bool added =
    add_conv_cases("deep", {{21, 4104, 1, 24}, {5, 24, 1, 2056}}, "tiled-gemm") &&
    add_conv_cases("tall", {{3, 40, {23, 29}, 168}}, "tiled-gemm") &&
    add_conv_cases("many", {{701, 8, {5, 7}, 40, 3, 1, 1}, {5, 8, {131, 150}, 16, 2}}, "direct") &&
    add_conv_cases("thin",
                   {{301, 8, {6, 5}, 40, {3, 2}, 1, {0, 2}, 1, 1, 4},
                    {2, 16, {9, 21}, 8, {2, 7}, 1, 1, 1, {2, 1}, 2},
                    {2, 8, 11, 16, 3, 1, 2, 1, 2, 3}},
                   "direct") &&
    add_conv_cases("edges",
                   {{1, 8, {3, 4}, 8, {3, 4}},
                    {2, 48, {5, 6}, 24, {3, 2}, 1, {4, 2}, 1, {1, 3}},
                    {1, 160, 7, 40, 3, 1, 1}},
                   "direct") &&
    add_conv_cases("many", {{1101, 136, {2, 3}, 136, 3, 1, 1, 136}}, "depthwise") &&
    add_conv_cases("edges",
                   {{2, 8, {35, 6}, 8, 3, 1, {0, 3}, 8},
                    {2, 24, {12, 9}, 24, 3, 2, 0, 24},
                    {3, 16, {7, 10}, 16, 3, 2, {2, 3}, 16},
                    {1, 264, 1, 264, 3, 2, 1, 264}},
                   "depthwise");

}  // namespace
}  // namespace caffeine::test
