#pragma once

// Each .cpp file of this folder is compiled twice: by the C++ compiler for the CPU and by nvcc for
// the GPU. It writes its maths once, in CAFFEINE_KERNEL lambdas, and gives them to these loops:
//
//   sweep<V>(on, extent, totals, body)   body(first channel of a pack, Pixels) -> its K sums
//   for_each_block(on, blocks, body)     body(block, Team)
//   run_once(on, body)                   body()
#ifdef __CUDACC__
#include "ops/cuda/sweep.cuh"
#else
#include "ops/cpu/sweep.hpp"
#endif

namespace caffeine::ops {

// A sweep over a tensor with no sums.
template <class F, class Body>
void sweep(F /*form*/, Backend on, const Tensor& tensor, const Body& body) {
  sweep<F::lanes>(on, Extent::of(tensor), Totals<typename F::R, 0>{}, body);
}

// A sweep whose body returns SinkView::fill().
template <class F, class Body>
void sweep(F /*form*/, Backend on, const Sink& sink, const Body& body) {
  sweep<F::lanes>(on, Extent::of(sink.tensor), Totals<typename F::R, 2>::of(sink.sums), body);
}

// Calls use(pixel, fetch(pixel)) for each pixel. A GPU fetches kAhead pixels ahead, which its
// compiler cannot do by itself since the stores might overlap the loads.
template <int kAhead = 2, class Fetch, class Use>
CAFFEINE_HD void pipeline(Pixels pixels, Fetch fetch, Use use) {
#ifdef __CUDA_ARCH__
  decltype(fetch(0)) waiting[kAhead];
  auto ahead = pixels.begin();
  CAFFEINE_UNROLL(kAhead)
  for (int slot = 0; slot < kAhead; ++slot, ++ahead) waiting[slot] = fetch(*ahead);
  for (auto now = pixels.begin(); now != pixels.end();) {
    CAFFEINE_UNROLL(kAhead)
    for (int slot = 0; slot < kAhead; ++slot, ++ahead, ++now) {
      const auto loaded = waiting[slot];
      waiting[slot] = fetch(*ahead);  // past the end, the last pixel again
      if (now != pixels.end()) use(*now, loaded);
    }
  }
#else
  for (const int pixel : pixels) use(pixel, fetch(pixel));
#endif
}

inline constexpr int kBlockElements = 1024;

template <class Body>
void for_each(Backend on, int64_t count, const Body& body) {
  for_each_block(on, ceil_div(count, kBlockElements),
                 [=] CAFFEINE_KERNEL(int64_t block, Team team) {
                   const int64_t end = std::min((block + 1) * kBlockElements, count);
                   for (int64_t i = block * kBlockElements + team.lane; i < end; i += team.width)
                     body(i);
                 });
}

template <class Action>
void with_planar_form(Backend /*on*/, const Tensor& tensor, const Action& action) {
  tensor.type == DType::f64 ? action(Form<double, 1>{}) : action(Form<float, 1>{});
}

template <class Action>
void with_packed_form(Backend /*on*/, const Tensor& tensor, const Action& action) {
#ifdef __CUDACC__
  if (tensor.type == DType::f16) return action(Form<F16, kChannelPack>{});
#endif
  tensor.type == DType::bf16 ? action(Form<Bf16, kChannelPack>{})
                             : action(Form<float, kChannelPack>{});
}

template <class Action>
void with_form(Backend on, const Tensor& tensor, const Action& action) {
  tensor.channels_last() ? with_packed_form(on, tensor, action)
                         : with_planar_form(on, tensor, action);
}

}  // namespace caffeine::ops

// Defines a kernel's launch() as run(form, on, kernel), for the form of one of its tensors.
#define CAFFEINE_LAUNCH(Kernel, with_forms, member)                           \
  void launch(Backend on, const Kernel& kernel) {                             \
    with_forms(on, kernel.member, [&](auto form) { run(form, on, kernel); }); \
  }
