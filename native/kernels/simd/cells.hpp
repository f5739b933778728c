// What recurrent layers do beside their products: the twins of runner/policies/cells.py. A lane is
// a feature, so one sequence alone fills the vectors. Gates and states lie side by side unpadded.
#pragma once

#include "kernels/simd/activations.hpp"

namespace runner {
namespace {

// One vector of one row.
struct Place {
  float *gates, *state;
  i64 width, left;
  i64 at;  // in the padded rows
  bool starts;

  RUNNER_INLINE Vec gate(int index) const { return load(gates + index * width, left); }
  RUNNER_INLINE void set_gate(int index, Vec value) const {
    store(gates + index * width, value, left);
  }
  RUNNER_INLINE Vec carried(int index) const { return load(state + index * width, left); }
  RUNNER_INLINE void carry(int index, Vec value) const {
    store(state + index * width, value, left);
  }
  RUNNER_INLINE Vec across_start(Vec value) const { return starts ? zeros() : value; }
};

template <class Visit>
RUNNER_INLINE void each_place(const CellTile& tile, int gates, i64 step, Visit visit) {
  const i64 width = tile.width;
  for (i64 sequence = 0; sequence < tile.sequences; ++sequence) {
    const i64 row = step * tile.sequences + sequence, at = row * padded(width);
    float* gate_row = tile.gates + row * padded(gates * width);
    float* state = tile.state + sequence * tile.state_row;
    const bool starts = tile.starts && tile.starts[row];
    i64 j = 0;
    // Apart, so that whole vectors compile to plain loads and stores.
    for (; j + kLanes <= width; j += kLanes) {
      visit(Place{gate_row + j, state + j, width, kLanes, at + j, starts});
    }
    if (j < width) visit(Place{gate_row + j, state + j, width, width - j, at + j, starts});
  }
}

RUNNER_INLINE Vec sigmoid_slope(Vec y) { return y - y * y; }

void min_gru(const CellTile& shared) {
  const CellTile tile = shared;
  for (i64 step = 0; step < tile.steps; ++step) {
    each_place(tile, 3, step, [&](const Place& place) RUNNER_INLINE_LAMBDA {
      const Vec c = place.gate(0), candidate = select(c < zeros(), sigmoid(c), c + splat(0.5f));
      const Vec update = sigmoid(place.gate(1)), output = sigmoid(place.gate(2));
      const Vec before = place.across_start(place.carried(0)), input = load(tile.inputs + place.at);
      const Vec h = fma(update, candidate - before, before);
      place.set_gate(0, candidate);
      place.set_gate(1, update);
      place.set_gate(2, output);
      place.carry(0, h);
      store(tile.before + place.at, before);
      store(tile.outputs + place.at, fma(output, h - input, input));
    });
  }
}

void min_gru_back(const CellTile& shared) {
  const CellTile tile = shared;
  for (i64 step = tile.steps - 1; step >= 0; --step) {
    each_place(tile, 3, step, [&](const Place& place) RUNNER_INLINE_LAMBDA {
      const Vec candidate = place.gate(0), update = place.gate(1), output = place.gate(2);
      const Vec before = load(tile.before + place.at), by_output = load(tile.outputs + place.at);
      const Vec h = fma(update, candidate - before, before);
      const Vec by_h = fma(by_output, output, place.carried(0));
      const Vec slope = select(candidate < splat(0.5f), sigmoid_slope(candidate), splat(1));
      place.set_gate(0, by_h * update * slope);
      place.set_gate(1, by_h * (candidate - before) * sigmoid_slope(update));
      place.set_gate(2, by_output * (h - load(tile.inputs + place.at)) * sigmoid_slope(output));
      place.carry(0, place.across_start(by_h - by_h * update));
      store(tile.outputs + place.at, by_output - by_output * output);
    });
  }
}

void lstm(const CellTile& shared) {
  const CellTile tile = shared;
  each_place(tile, 4, 0, [&](const Place& place) RUNNER_INLINE_LAMBDA {
    const Vec input = sigmoid(place.gate(0)), forget = sigmoid(place.gate(1));
    const Vec candidate = tanh(place.gate(2)), output = sigmoid(place.gate(3));
    const Vec before = place.across_start(place.carried(1));
    place.set_gate(0, input);
    place.set_gate(1, forget);
    place.set_gate(2, candidate);
    place.set_gate(3, output);
    place.carry(1, fma(forget, before, input * candidate));
    store(tile.before + place.at, before);
  });
  // A second pass, since one long chain of exponentials would leave the vector units waiting.
  each_place(tile, 4, 0, [&](const Place& place) RUNNER_INLINE_LAMBDA {
    const Vec h = place.gate(3) * tanh(place.carried(1));
    place.carry(0, h);
    store(tile.outputs + place.at, h);
  });
}

// The gradient by h goes on to the step before through a product, so here it is only read.
void lstm_back(const CellTile& shared) {
  const CellTile tile = shared;
  each_place(tile, 4, 0, [&](const Place& place) RUNNER_INLINE_LAMBDA {
    const Vec input = place.gate(0), forget = place.gate(1), candidate = place.gate(2);
    const Vec output = place.gate(3), before = load(tile.before + place.at), one = splat(1);
    const Vec squashed = tanh(fma(forget, before, input * candidate));
    const Vec by_h = load(tile.outputs + place.at) + place.carried(0);
    const Vec by_c = fma(by_h * output, one - squashed * squashed, place.carried(1));
    place.set_gate(0, by_c * candidate * sigmoid_slope(input));
    place.set_gate(1, by_c * before * sigmoid_slope(forget));
    place.set_gate(2, by_c * input * (one - candidate * candidate));
    place.set_gate(3, by_h * squashed * sigmoid_slope(output));
    place.carry(1, place.across_start(by_c * forget));
  });
}

}  // namespace
}  // namespace runner
