// The twins of runner/policies/choices.py. Arrays are [feature, kTile], and each object covers one
// vector of samples.
#pragma once

#include "kernels/simd/activations.hpp"
#include "kernels/simd/distributions.hpp"

namespace runner {
namespace {

using Atoms = Vec[kMostAtoms];

RUNNER_INLINE void add_to(float* to, Vec value) { store(to, load(to) + value); }
RUNNER_INLINE Vec magnitude(Vec x) { return maximum(-x, x); }

// From logits to odds, in place. Returns the log of the sum of their exponentials.
RUNNER_INLINE Vec softmax(Vec* atoms, i64 count) {
  Vec largest = atoms[0], sum = zeros();
  for (i64 i = 1; i < count; ++i) largest = maximum(largest, atoms[i]);
  for (i64 i = 0; i < count; ++i) sum += atoms[i] = exp(atoms[i] - largest);
  const Vec share = splat(1) / sum;
  for (i64 i = 0; i < count; ++i) atoms[i] = atoms[i] * share;
  return largest + log(sum);
}

RUNNER_INLINE float atom_gap(const Readout& readout) {
  return (readout.high - readout.low) / float(larger<i64>(readout.atoms - 1, 1));
}

RUNNER_INLINE Vec expectation(const Vec* odds, const Readout& readout) {
  Vec sum = zeros();
  for (i64 i = 0; i < readout.atoms; ++i) sum = fma(odds[i], splat(float(i)), sum);
  return fma(sum, splat(atom_gap(readout)), splat(readout.low));
}

// Of one part of the action, whose choices are from `first` to below `end` among all.
class ActionValues {
 public:
  ActionValues(const ActionSpace& space, const float* outputs, i64 first, i64 end)
      : readout_(space.readout),
        outputs_(outputs),
        first_(first),
        end_(end),
        own_(space.all_choices) {
    for (i64 i = 0; i < readout_.atoms; ++i) {
      shift_[i] = zeros();
      if (!readout_.duelling) continue;
      for (i64 a = first; a < end; ++a) shift_[i] += load(outputs + at(a, i));
      shift_[i] = load(outputs + at(own_, i)) - shift_[i] / splat(float(end - first));
    }
  }

  // The first legal choice is taken whatever its value, so even NaN gives a legal one.
  Vec best(const float* masks) const {
    Vec action = splat(-1), highest = zeros();
    for (i64 a = first_; a < end_; ++a) {
      const Vec candidate = value(a);
      Vec take = select(action < zeros(), splat(1), select(highest < candidate, splat(1), zeros()));
      if (masks) take = take * load(masks + a * kTile);
      action = select(zeros() < take, splat(float(a - first_)), action);
      highest = select(zeros() < take, candidate, highest);
    }
    return maximum(action, zeros());
  }

  // The legal choice that lies at `share` of the way through them.
  Vec any(const float* masks, Vec share) const {
    const auto legal = [=](i64 a) { return masks ? load(masks + a * kTile) : splat(1); };
    Vec count = zeros(), upto = zeros(), action = zeros();
    for (i64 a = first_; a < end_; ++a) count += legal(a);
    const Vec place = minimum(share * count, count - splat(1));
    for (i64 a = first_; a + 1 < end_; ++a) {
      upto += legal(a);
      action += select(place < upto, zeros(), splat(1));
    }
    return action;
  }

  void taken(Vec action, Vec* logits) const {
    for (i64 i = 0; i < readout_.atoms; ++i) {
      Vec logit = zeros();
      for (i64 a = first_; a < end_; ++a)
        logit = select(is(action, a), load(outputs_ + at(a, i)), logit);
      logits[i] = logit + shift_[i];
    }
  }

  // From the gradients by what `taken` gave to those by the outputs.
  void back(Vec action, const Vec* by_logits, float* gradients) const {
    const Vec in_mean = splat(readout_.duelling ? 1 / float(end_ - first_) : 0);
    for (i64 a = first_; a < end_; ++a) {
      const Vec slope = select(is(action, a), splat(1), zeros()) - in_mean;
      for (i64 i = 0; i < readout_.atoms; ++i) add_to(gradients + at(a, i), slope * by_logits[i]);
    }
    for (i64 i = 0; readout_.duelling && i < readout_.atoms; ++i)
      add_to(gradients + at(own_, i), by_logits[i]);
  }

 private:
  RUNNER_INLINE i64 at(i64 choice, i64 atom) const {
    return (choice * readout_.atoms + atom) * kTile;
  }
  RUNNER_INLINE Mask is(Vec action, i64 a) const { return action == splat(float(a - first_)); }

  RUNNER_INLINE Vec value(i64 a) const {
    if (readout_.atoms == 1) return load(outputs_ + at(a, 0)) + shift_[0];
    Atoms odds;
    odds[0] = load(outputs_ + at(a, 0)) + shift_[0];
    for (i64 i = 1; i < readout_.atoms; ++i) odds[i] = load(outputs_ + at(a, i)) + shift_[i];
    softmax(odds, readout_.atoms);
    return expectation(odds, readout_);
  }

  Readout readout_;
  const float* outputs_;
  i64 first_, end_, own_;
  Atoms shift_;  // what duelling adds to each advantage
};

// Calls visit(part, first, end) for each part of a discrete action.
template <class Visit>
RUNNER_INLINE void each_part(const ActionSpace& space, Visit visit) {
  for (i64 part = 0, first = 0; part < space.parts; first += space.choices[part++])
    visit(part, first, first + space.choices[part]);
}

// One part of the action, for a standard normal `noise`.
struct Squashed {
  static constexpr float kLeast = -20, kMost = 2;  // of the log-deviation

  RUNNER_INLINE Squashed(const float* outputs, i64 parts, i64 part, Vec noise)
      : given(load(outputs + part * kTile)),
        log_deviation(minimum(splat(kMost), maximum(splat(kLeast), given))),
        offset(noise * exp(log_deviation)),
        drawn(load(outputs + (parts + part) * kTile) + offset),
        action(tanh(drawn)) {}

  RUNNER_INLINE Vec log_prob(Vec noise) const {
    const Vec size = magnitude(drawn);
    const Vec log_slope =
        splat(2) * (splat(0.693147181f) - size - log(splat(1) + exp(-size - size)));
    return splat(-0.5f) * noise * noise - log_deviation - splat(0.918938533f) - log_slope;
  }

  Vec given, log_deviation, offset, drawn, action;
};

void sample_values(const SampleTile& tile, i64 i) {
  const float* masks = tile.masks ? tile.masks + i : nullptr;
  each_part(tile.space, [&](i64 part, i64 first, i64 end) {
    const ActionValues values(tile.space, tile.outputs + i, first, end);
    Vec action = values.best(masks);
    if (tile.uniforms) {
      const Vec uniform = load(tile.uniforms + part * kTile + i), chance = splat(tile.exploration);
      action = select(uniform < chance, values.any(masks, uniform / chance), action);
    }
    store(tile.actions + part * kTile + i, action);
  });
}

void sample_squashed(const SampleTile& tile, i64 i) {
  for (i64 part = 0; part < tile.space.parts; ++part) {
    const i64 at = part * kTile + i;
    const Vec noise = tile.uniforms ? normal_quantile(load(tile.uniforms + at)) : zeros();
    store(tile.actions + at, Squashed(tile.outputs + i, tile.space.parts, part, noise).action);
  }
}

void sample(const SampleTile& tile) {
  if (const Readout::Kind kind = tile.space.readout.kind; kind != Readout::odds) {
    for (i64 i = 0; i < tile.rows; i += kLanes)
      kind == Readout::values ? sample_values(tile, i) : sample_squashed(tile, i);
    return;
  }
  each_distribution(tile, [&](const auto& choice, i64 i) RUNNER_INLINE_LAMBDA {
    const Vec log_prob =
        choice.sample(tile.uniforms ? tile.uniforms + i : nullptr, tile.actions + i);
    store(tile.log_probs + i, log_prob, tile.rows - i);
  });
}

}  // namespace
}  // namespace runner
