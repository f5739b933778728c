// The heads that a graph may call: the twins of those in runner/algos/dqn.py and sac.py.
#pragma once

#include "kernels/simd/choices.hpp"

namespace runner {
namespace {

// One vector of a call's samples.
struct Lanes {
  const CallTile& tile;
  i64 first;

  RUNNER_INLINE const float* column(int input) const {
    return tile.inputs[input] ? tile.inputs[input] + first : nullptr;
  }
  RUNNER_INLINE Vec in(int input, i64 feature = 0) const {
    return load(column(input) + feature * kTile);
  }
  RUNNER_INLINE void put(int result, i64 feature, Vec value) const {
    store(tile.results[result] + feature * kTile + first, value);
  }
  RUNNER_INLINE Vec by_result(int result, i64 feature = 0) const {
    return load(tile.by_results[result] + feature * kTile + first);
  }
  RUNNER_INLINE void back(int input, i64 feature, Vec gradient) const {
    if (tile.by_inputs[input]) add_to(tile.by_inputs[input] + feature * kTile + first, gradient);
  }
  RUNNER_INLINE void report(int diagnostic, Vec value) const {
    tile.diagnostics[diagnostic] +=
        sum_lanes(select(first_lanes(tile.rows - first), value, zeros()));
  }
};

template <void (*kBody)(const Lanes&)>
void over_lanes(const CallTile& tile) {
  for (i64 first = 0; first < tile.rows; first += kLanes) kBody({tile, first});
}

namespace q {

enum Input { kOutputs, kLater, kChoosing, kActions, kReturns, kDiscounts, kNextMasks, kWeights };

// The target network's logits for the best next choice of one part.
void best_later(const Lanes& x, i64 first, i64 end, Vec* logits) {
  const ActionSpace& space = x.tile.space;
  const Vec best = ActionValues(space, x.column(kChoosing), first, end).best(x.column(kNextMasks));
  ActionValues(space, x.column(kLater), first, end).taken(best, logits);
}

// `compare(logits, loss, value, error)` takes one part's, adds to the three sums, and leaves the
// loss's gradient by the logits in their place.
template <class Compare>
RUNNER_INLINE void fit_parts(const Lanes& x, Compare compare) {
  const ActionSpace& space = x.tile.space;
  const Vec per_part = splat(1 / float(space.parts));
  const Vec share = x.in(kWeights) * splat(x.tile.weight) * per_part;
  Vec loss = zeros(), value = zeros(), error = zeros();
  each_part(space, [&](i64 part, i64 first, i64 end) {
    const ActionValues now(space, x.column(kOutputs), first, end);
    Atoms logits;
    now.taken(x.in(kActions, part), logits);
    compare(logits, loss, value, error);
    for (i64 i = 0; i < space.readout.atoms; ++i) logits[i] = logits[i] * share;
    if (float* gradients = x.tile.by_inputs[kOutputs])
      now.back(x.in(kActions, part), logits, gradients + x.first);
  });
  x.put(0, 0, error * per_part);
  x.report(0, x.in(kWeights) * loss * per_part);
  x.report(1, value * per_part);
}

void td_loss(const Lanes& x) {
  const Vec limit = splat(x.tile.settings[1]);
  Vec later = zeros();
  each_part(x.tile.space, [&](i64, i64 first, i64 end) {
    Atoms logits;
    logits[0] = zeros();
    best_later(x, first, end, logits);
    later += logits[0];
  });
  const Vec target = fma(x.in(kDiscounts), later / splat(float(x.tile.space.parts)),
                         splat(x.tile.settings[0]) * x.in(kReturns));
  fit_parts(x, [&](Vec* logits, Vec& loss, Vec& value, Vec& error) {
    const Vec miss = logits[0] - target, held = minimum(limit, maximum(-limit, miss));
    loss += held * (miss - splat(0.5f) * held);
    value += logits[0];
    error += magnitude(miss);
    logits[0] = held;
  });
}

// Shares each moved atom's mass between its two neighbours. The upper one is always the next
// atom, so a place that is exactly on an atom needs no case of its own. `projected` may be `odds`.
void project(const Readout& readout, const Vec* odds, Vec returns, Vec discounts, Vec* projected) {
  const i64 atoms = readout.atoms;
  float masses[kMostAtoms + 1][kLanes], places[kLanes], moved[kLanes];
  for (i64 i = 0; i <= atoms; ++i) store(masses[i], zeros());
  const Vec low = splat(readout.low), last = splat(float(atoms - 1));
  const Vec start = (fma(discounts, low, returns) - low) / splat(atom_gap(readout));
  for (i64 i = 0; i < atoms; ++i) {
    const Vec place = fma(discounts, splat(float(i)), start);
    // A place that is not finite becomes one that is, and spoils the mass instead.
    store(places, select(zeros() < place, minimum(place, last), zeros()));
    store(moved, odds[i] + (place - place));
    for (int lane = 0; lane < kLanes; ++lane) {
      const int below = int(places[lane]);
      const float up = (places[lane] - float(below)) * moved[lane];
      masses[below][lane] += moved[lane] - up;
      masses[below + 1][lane] += up;
    }
  }
  for (i64 i = 0; i < atoms; ++i) projected[i] = load(masses[i]);
}

void c51_loss(const Lanes& x) {
  const Readout& readout = x.tile.space.readout;
  const i64 atoms = readout.atoms;
  Atoms odds, target;
  for (i64 i = 0; i < atoms; ++i) target[i] = zeros();
  each_part(x.tile.space, [&](i64, i64 first, i64 end) {
    best_later(x, first, end, odds);
    softmax(odds, atoms);
    for (i64 i = 0; i < atoms; ++i)
      target[i] = fma(odds[i], splat(1 / float(x.tile.space.parts)), target[i]);
  });
  project(readout, target, splat(x.tile.settings[0]) * x.in(kReturns), x.in(kDiscounts), target);
  Vec entropy = zeros();
  for (i64 i = 0; i < atoms; ++i)
    entropy = entropy - target[i] * log(maximum(splat(1e-12f), target[i]));
  fit_parts(x, [&](Vec* logits, Vec& loss, Vec& value, Vec& error) {
    Vec cross = zeros();
    for (i64 i = 0; i < atoms; ++i) cross = fma(target[i], logits[i], cross);
    const Vec divergence = softmax(logits, atoms) - cross - entropy;
    loss += divergence;
    error += divergence;
    value += expectation(logits, readout);
    for (i64 i = 0; i < atoms; ++i) logits[i] = logits[i] - target[i];
  });
}

}  // namespace q

void squashed_sample(const Lanes& x) {
  Vec log_prob = zeros();
  for (i64 part = 0, parts = x.tile.space.parts; part < parts; ++part) {
    const Squashed choice(x.column(0), parts, part, x.in(1, part));
    x.put(0, part, choice.action);
    log_prob += choice.log_prob(x.in(1, part));
  }
  x.put(1, 0, log_prob);
}

void squashed_sample_back(const Lanes& x) {
  for (i64 part = 0, parts = x.tile.space.parts; part < parts; ++part) {
    const Squashed choice(x.column(0), parts, part, x.in(1, part));
    const Vec a = choice.action, by_log_prob = x.by_result(1);
    const Vec by_drawn = fma(x.by_result(0, part), splat(1) - a * a, by_log_prob * (a + a));
    x.back(0, part,
           select(choice.given == choice.log_deviation, by_drawn * choice.offset - by_log_prob,
                  zeros()));
    x.back(0, parts + part, by_drawn);
  }
}

void critic_loss(const Lanes& x) {
  enum { kValues, kLater, kLogProbs, kLogTemperature, kReturns, kDiscounts, kWeights };
  const Vec soft =
      minimum(x.in(kLater), x.in(kLater, 1)) - exp(x.in(kLogTemperature)) * x.in(kLogProbs);
  const Vec target = fma(x.in(kDiscounts), soft, splat(x.tile.settings[0]) * x.in(kReturns));
  const Vec one = x.in(kValues) - target, other = x.in(kValues, 1) - target, half = splat(0.5f);
  x.back(kValues, 0, x.in(kWeights) * splat(x.tile.weight) * one);
  x.back(kValues, 1, x.in(kWeights) * splat(x.tile.weight) * other);
  x.put(0, 0, half * (magnitude(one) + magnitude(other)));
  x.report(0, x.in(kWeights) * half * (one * one + other * other));
  x.report(1, half * (x.in(kValues) + x.in(kValues, 1)));
}

void actor_loss(const Lanes& x) {
  enum { kValues, kLogProbs, kLogTemperature };
  const Vec share = splat(x.tile.weight), temperature = exp(x.in(kLogTemperature));
  const Vec lack = x.in(kLogProbs) + splat(x.tile.settings[0]);
  const Mask second = x.in(kValues, 1) < x.in(kValues);
  x.back(kValues, 0, select(second, zeros(), -share));
  x.back(kValues, 1, select(second, -share, zeros()));
  x.back(kLogProbs, 0, share * temperature);
  x.back(kLogTemperature, 0, -share * lack);
  x.report(0, temperature * x.in(kLogProbs) - minimum(x.in(kValues), x.in(kValues, 1)) -
                  x.in(kLogTemperature) * lack);
  x.report(1, -x.in(kLogProbs));
  x.report(2, temperature);
}

constexpr Function value_loss(const char* name, const char* setting,
                              void (*forward)(const CallTile&)) {
  using enum Width;
  return {
      name,
      {"outputs", "later", "choosing", "actions", "returns", "discounts", "next_masks", "weights"},
      {outputs, outputs, outputs, parts, one, one, mask, one},
      {"errors"},
      {one},
      {"reward_scale", setting},
      {"loss", "q_value"},
      forward,
      nullptr,
      Readout::values};
}

constexpr Function kFunctions[] = {
    value_loss("td_loss", "huber_limit", over_lanes<q::td_loss>),
    value_loss("c51_loss", nullptr, over_lanes<q::c51_loss>),
    {"squashed_sample",
     {"outputs", "noise"},
     {Width::outputs, Width::parts},
     {"actions", "log_probs"},
     {Width::parts, Width::one},
     {},
     {},
     over_lanes<squashed_sample>,
     over_lanes<squashed_sample_back>,
     Readout::squashed},
    {"critic_loss",
     {"values", "later", "log_probs", "log_temperature", "returns", "discounts", "weights"},
     {Width::two, Width::two, Width::one, Width::one, Width::one, Width::one, Width::one},
     {"errors"},
     {Width::one},
     {"reward_scale"},
     {"loss", "q_value"},
     over_lanes<critic_loss>,
     nullptr,
     Readout::none},
    {"actor_loss",
     {"values", "log_probs", "log_temperature"},
     {Width::two, Width::one, Width::one},
     {},
     {},
     {"target_entropy"},
     {"policy_loss", "entropy", "temperature"},
     over_lanes<actor_loss>,
     nullptr,
     Readout::none},
};

}  // namespace
}  // namespace runner
