#pragma once

// The whole public API.
#include "caffeine/blob.hpp"
#include "caffeine/device.hpp"
#include "caffeine/error.hpp"
#include "caffeine/filler.hpp"
#include "caffeine/gradient_checker.hpp"
#include "caffeine/io.hpp"
#include "caffeine/layer.hpp"
#include "caffeine/net.hpp"
#include "caffeine/solver.hpp"
