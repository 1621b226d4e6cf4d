#include "ops/kernels/update.hpp"

#include "ops/kernels/backend.hpp"
#include "ops/state.hpp"

namespace caffeine::ops {
namespace {

// A gradient or a working copy.
struct Packed {
  void* base;
  DType type;
  Packing packing;

  template <class R, int V>
  CAFFEINE_HD Vec<R, V> read(int64_t index) const {
    if (base == nullptr) return Vec<R, V>::all(0);
    if (!packing.in_order())
      return gather<R, V>(base, type, [&](int i) { return packing(index + i); });
    return with_number_type(type, [&](auto zero) {
      const auto stored = load<V>(static_cast<const decltype(zero)*>(base) + index);
      Vec<R, V> values;
      for (int i = 0; i < V; ++i) values[i] = static_cast<R>(stored[i]);
      return values;
    });
  }

  template <class R, int V>
  CAFFEINE_HD void write(int64_t index, const Vec<R, V>& values) const {
    if (base == nullptr) return;
    if (!packing.in_order()) {
      return scatter(base, type, values, [&](int i) { return packing(index + i); });
    }
    with_number_type(type, [&](auto zero) {
      Vec<Real<decltype(zero)>, V> stored;
      for (int i = 0; i < V; ++i) stored[i] = values[i];
      store(static_cast<decltype(zero)*>(base) + index, stored);
    });
  }
};

// Several parameters cut into blocks of kBlockElements. It is a kernel argument, so needs no
// upload.
template <class R>
struct Table {
  struct Entry {
    R* weights;
    R* history;
    R* second_history;
    Packed gradient;
    Packed copy;
    int64_t count;
    float lr_mult;
    float decay_mult;
  };

  std::array<Entry, kMostLearnablesALaunch> entries{};
  std::array<int, kMostLearnablesALaunch + 1> first_blocks{};
  int blocks = 0;

  Table(const std::vector<Learnable>& learnables, bool updates) {
    for (size_t i = 0; i < learnables.size(); ++i) {
      const Learnable& each = learnables[i];
      entries[i].gradient = {const_cast<void*>(each.gradient.data()), each.gradient.type,
                             each.gradient_packing};
      entries[i].count = each.weights.count();
      blocks += static_cast<int>(ceil_div(entries[i].count, kBlockElements));
      first_blocks[i + 1] = blocks;
      if (!updates) continue;
      entries[i].weights = each.weights.mutable_data<R>();
      entries[i].history = each.history.mutable_data<R>();
      entries[i].second_history = each.second_history.mutable_data<R>();
      entries[i].copy = {each.copy.mutable_data(), each.copy.type, each.copy_packing};
      entries[i].lr_mult = each.lr_mult;
      entries[i].decay_mult = each.decay_mult;
    }
  }

  // Calls action(entry, index, Vec<R, V>{}) on this lane's share of a block, V values at a time.
  template <class Action>
  CAFFEINE_HD void visit(int64_t block, int lane, int width, Action action) const {
    int which = 0;
    while (block >= first_blocks[which + 1]) ++which;
    const Entry& entry = entries[which];
    const int64_t begin = (block - first_blocks[which]) * kBlockElements;
    const int64_t end = std::min(begin + kBlockElements, entry.count);
    const int64_t whole = end / 4 * 4;
    for (int64_t i = begin + lane * 4; i < whole; i += width * 4) action(entry, i, Vec<R, 4>{});
    for (int64_t i = whole + lane; i < end; i += width) action(entry, i, Vec<R, 1>{});
  }
};

template <class R, int V>
CAFFEINE_HD Vec<R, V> gradient_at(const Packed& gradient, int64_t index, Vec<R, V> /*kind*/) {
  return gradient.read<R, V>(index);
}

template <class R, int V>
CAFFEINE_HD Vec<R, V> load_like(const R* address, Vec<R, V> /*kind*/) {
  return load<V>(address);
}

template <class F>
void run(F /*form*/, Backend on, const SumSquares& k) {
  using R = typename F::R;
  const Table<R> table(k.learnables, false);
  const Extent extent{table.blocks * Team::kWidest, 1, false};
  sweep<1>(on, extent, Totals<R, 1>::of(k.squares), [=] CAFFEINE_KERNEL(int /*c*/, Pixels shares) {
    std::array<Vec<R, 1>, 1> sum{};
    for (const int share : shares) {
      R part = 0;
      table.visit(share / Team::kWidest, share % Team::kWidest, Team::kWidest,
                  [&](const auto& entry, int64_t index, auto kind) {
                    const auto gradient = gradient_at(entry.gradient, index, kind);
                    for (const R value : gradient.lanes) part += value * value;
                  });
      sum[0][0] += part;
    }
    return sum;
  });
}

// The maths of a Rule, in the type of the weights.
template <class R>
struct Stepper {
  Rule::Kind kind;
  R momentum, squares_decay, delta;
  // Subtracting in R would lose most digits of 1 - 0.999.
  R gradient_share, square_share;

  explicit Stepper(const Rule& rule)
      : kind(rule.kind),
        momentum(rule.momentum),
        squares_decay(rule.squares_decay),
        delta(rule.delta),
        gradient_share(1 - rule.momentum),
        square_share(rule.kind == Rule::Kind::adagrad ? 1 : 1 - rule.squares_decay) {}

  CAFFEINE_HD R with_square(R mean, R value) const {
    return squares_decay * mean + square_share * value * value;
  }

  // Advances the histories and returns what to subtract, for any rule but SGD.
  CAFFEINE_HD R step(R gradient, R rate, R& first, R& second) const {
    switch (kind) {
      case Rule::Kind::nesterov:
        first = momentum * first + rate * gradient;
        return momentum * first + rate * gradient;
      case Rule::Kind::adagrad:
      case Rule::Kind::rmsprop:
        first = with_square(first, gradient);
        return rate * gradient / (std::sqrt(first) + delta);
      case Rule::Kind::adadelta: {
        first = with_square(first, gradient);
        const R change = gradient * std::sqrt((second + delta) / (first + delta));
        second = with_square(second, change);
        return rate * change;
      }
      default:
        first = momentum * first + gradient_share * gradient;
        second = with_square(second, gradient);
        return rate * first / (std::sqrt(second) + delta);
    }
  }
};

// SGD has a kernel of its own, which needs fewer registers.
template <class R, bool kSgd>
void run_update(Backend on, const Update& k) {
  const Table<R> table(k.learnables, true);
  const auto* clock = k.clock.data<Clock>();
  const Stepper<R> stepper(k.rule);
  const R weight_decay = k.rule.weight_decay;
  const bool l1 = k.rule.l1;
  for_each_block(on, table.blocks, [=] CAFFEINE_KERNEL(int64_t block, Team team) {
    if (clock->skips_update != 0) return;
    const auto rate = static_cast<R>(clock->rate);
    const auto factor = static_cast<R>(clock->gradient_factor);
    const auto correction = static_cast<R>(clock->bias_correction);
    table.visit(block, team.lane, team.width, [&](const auto& entry, int64_t index, auto kind) {
      const auto weights = load_like(entry.weights + index, kind);
      auto history = load_like(entry.history + index, kind);
      const auto pull = l1 ? map([](R w) -> R { return (w > 0) - (w < 0); }, weights) : weights;
      const auto gradient = gradient_at(entry.gradient, index, kind) * factor;
      const auto decay = pull * (weight_decay * entry.decay_mult);
      const R own_rate = rate * entry.lr_mult;
      auto step = kind;
      if (kSgd) {
        step = history = history * stepper.momentum + (gradient + decay) * own_rate;
      } else {
        const bool has_second = entry.second_history != nullptr;
        auto second = has_second ? load_like(entry.second_history + index, kind) : kind;
        const bool decoupled = stepper.kind == Rule::Kind::adamw;
        for (int i = 0; i < static_cast<int>(sizeof kind / sizeof(R)); ++i) {
          step[i] = stepper.step(gradient[i] + (decoupled ? 0 : decay[i]), own_rate * correction,
                                 history[i], second[i]);
          if (decoupled) step[i] += own_rate * decay[i];
        }
        if (has_second) store(entry.second_history + index, second);
      }
      store(entry.history + index, history);
      store(entry.weights + index, weights - step);
      entry.copy.write(index, weights - step);
    });
  });
}

template <class F>
void run(F /*form*/, Backend on, const Update& k) {
  using R = typename F::R;
  k.rule.kind == Rule::Kind::sgd ? run_update<R, true>(on, k) : run_update<R, false>(on, k);
}

// Halves the scale at an overflow, and doubles it after a long run without one.
CAFFEINE_HD void adapt_loss_scale(Clock& clock, bool overflowed) {
  constexpr int kStepsBeforeGrowth = 1000;
  constexpr double kLargestScale = 1 << 24;
  if (overflowed) {
    clock.loss_scale /= 2;
    clock.steps_since_overflow = 0;
  } else if (++clock.steps_since_overflow >= kStepsBeforeGrowth) {
    clock.loss_scale = std::fmin(clock.loss_scale * 2, kLargestScale);
    clock.steps_since_overflow = 0;
  }
}

}  // namespace

CAFFEINE_LAUNCH(SumSquares, with_planar_form, squares)
CAFFEINE_LAUNCH(Update, with_planar_form, learnables.front().weights)

void launch(Backend on, const AddLoss& kernel) {
  const auto* status = kernel.status.data<Status>();
  auto* clock = kernel.clock.mutable_data<Clock>();
  run_once(on, [=] CAFFEINE_KERNEL() { clock->loss_sum += status->loss; });
}

void launch(Backend on, const Tick& kernel) {
  const auto* status = kernel.status.data<Status>();
  auto* stored_clock = kernel.clock.mutable_data<Clock>();
  auto* losses = kernel.losses.mutable_data<double>();
  const auto ring = static_cast<int>(kernel.losses.count());
  const auto* stepvalues = kernel.stepvalues.data<int32_t>();
  const void* squares = kernel.squares.data();
  const DType squares_type = kernel.squares.type;
  const Schedule schedule = kernel.schedule;
  const Rule rule = kernel.rule;
  const int iter_size = kernel.iter_size;
  const double clip = kernel.clip;
  const bool adds_loss = kernel.adds_loss;
  const bool scales_loss = kernel.scales_loss;
  const bool gradients_scaled = kernel.gradients_scaled;
  run_once(on, [=] CAFFEINE_KERNEL() {
    Clock clock = *stored_clock;
    const double loss = (clock.loss_sum + (adds_loss ? status->loss : 0)) / iter_size;
    clock.loss_sum = 0;
    clock.skips_update = status->code != Status::ok ? 1 : 0;
    if (clock.skips_update == 0) {
      losses[clock.losses_recorded++ % ring] = loss;
      clock.rate = schedule.rate(clock, stepvalues);
      const double steps = ++clock.iteration;
      if (rule.is_adam()) {
        clock.bias_correction = std::sqrt(1 - std::pow(rule.squares_decay, steps)) /
                                (1 - std::pow(rule.momentum, steps));
      }
      const double unscale = gradients_scaled ? 1 / clock.loss_scale : 1;
      const auto at = [&](int /*lane*/) { return squares != nullptr ? 0 : -1; };
      const double norm = std::sqrt(gather<double, 1>(squares, squares_type, at)[0]) * unscale;
      clock.gradient_norm = clip >= 0 ? norm : 0;
      clock.gradient_factor = unscale / iter_size * (clip >= 0 && norm > clip ? clip / norm : 1);
      if (scales_loss) {
        clock.skips_update = std::isfinite(norm) ? 0 : 1;
        adapt_loss_scale(clock, clock.skips_update != 0);
      }
    }
    *stored_clock = clock;
  });
}

}  // namespace caffeine::ops
