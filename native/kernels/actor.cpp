#include "kernels/actor.hpp"

#include <algorithm>

namespace runner {

Actor::Actor(Engine engine, std::shared_ptr<Network> network, Rollout rollout, bool greedy)
    : engine_(std::move(engine)),
      network_(std::move(network)),
      rollout_(std::move(rollout)),
      greedy_(greedy),
      bytes_(rollout_.observations.index() == 1),
      horizon_(rollout_.rewards.axis(0, 2, "rewards")),
      envs_(rollout_.rewards.axis(1, 2, "rewards")),
      state_size_(network_->state_size()),
      row_bytes_(network_->inputs() * (bytes_ ? 1 : 4)) {
  const ActionSpace space = network_->action_space();
  require(space.readout.kind != Readout::none, "only a policy acts");
  const i64 choices = space.all_choices;
  observations_ = static_cast<u8*>(expect(
      rollout_.observations, bytes_, {horizon_ + 1, envs_, network_->inputs()}, "observations"));
  actions_ = expect(rollout_.actions, !space.choices, {horizon_, envs_, space.parts}, "actions");
  if (rollout_.masks.shape != Shape{horizon_, envs_, 0}) {
    rollout_.masks.expect({horizon_, envs_, choices}, "masks");
  }
  rollout_.values.expect({horizon_ + 1, envs_}, "values");
  rollout_.states.expect({2, envs_, state_size_}, "states");
  const Shape steps{horizon_, envs_};
  rollout_.log_probs.expect(steps, "log_probs");
  rollout_.terminated.expect(steps, "terminated");
  rollout_.truncated.expect(steps, "truncated");
  rollout_.starts.expect(steps, "starts");
  rollout_.final_values.expect(steps, "final_values");
  for (int thread = 0; thread < engine_.pool().threads(); ++thread) {
    const auto rows_of = [](i64 width) { return Buffer<float>(kTile * width); };
    workspaces_.push_back({network_->workspace(kTile), rows_of(state_size_), rows_of(choices),
                           rows_of(space.parts), rows_of(space.parts)});
  }
}

void Actor::act(const Span& span, const ActionKeys& keys) {
  if (span.time == 0) {
    std::copy_n(live_state(span.first), span.count * state_size_,
                rollout_.states.data + span.first * state_size_);
    std::fill_n(rollout_.starts.data + span.first, span.count, false);
  }
  for (i64 i = 0; i < span.count; i += kTile) {
    act_tile({span.time, span.first + i, smaller(kTile, span.count - i), span.thread}, keys);
  }
}

void Actor::settle(const Span& span, const u8* final_observations) {
  for (i64 i = 0; i < span.count; i += kTile) {
    settle_tile({span.time, span.first + i, smaller(kTile, span.count - i), span.thread},
                final_observations + i * row_bytes_);
  }
}

void Actor::act_all(i64 time, u64 seed, u32 first_index, u64 first_step) {
  require(time >= 0 && time <= horizon_, "time must be from 0 to the horizon");
  engine_.pool().run(1, [&](i64, int thread) {
    if (time == 0) pack();
    act({time, 0, envs_, thread}, {seed, first_index, first_step});
  });
}

void Actor::settle_all(i64 time, const Observations& final_observations) {
  require(time >= 0 && time < horizon_, "time must be from 0 to below the horizon");
  const void* rows =
      expect(final_observations, bytes_, {envs_, network_->inputs()}, "final_observations");
  engine_.pool().run(
      1, [&](i64, int thread) { settle({time, 0, envs_, thread}, static_cast<const u8*>(rows)); });
}

void Actor::act_tile(const Span& span, const ActionKeys& keys) {
  Workspace& space = workspaces_[span.thread];
  const bool last = span.time == horizon_;
  const i64 at = span.time * envs_ + span.first, count = span.count, upcoming = last ? 0 : count;
  const void *rows[kTile], *next_rows[kTile];
  for (i64 i = 0; i < count; ++i) rows[i] = observations(at + i);
  for (i64 i = 0; i < upcoming; ++i) next_rows[i] = observations(at + envs_ + i);
  float* state = live_state(span.first);
  if (last) {  // the next rollout starts with this observation again
    std::copy_n(state, count * state_size_, space.state.data());
    state = space.state.data();
  }
  const float* values = forward(rows, count, state, {next_rows, upcoming, row_bytes_}, space);
  copy_floats(values, count, rollout_.values.data + at);
  if (!last) choose(span, keys);
}

const float* Actor::forward(const void* const* rows, i64 count, float* state, Upcoming upcoming,
                            Workspace& space) {
  const Tile tile{engine_.kernels(), 1, count, nullptr, state, state_size_, upcoming};
  network_->forward(tile, rows, bytes_, space.network);
  network_->read_outputs(engine_.kernels(), 0, count, space.network);
  return space.network.outputs.data() + (network_->outputs() - 1) * kTile;
}

void Actor::choose(const Span& span, const ActionKeys& keys) {
  const Kernels& kernels = engine_.kernels();
  Workspace& space = workspaces_[span.thread];
  const ActionSpace actions = network_->action_space();
  const i64 at = span.time * envs_ + span.first, count = span.count, parts = actions.parts;
  SampleTile tile{{count, actions, space.network.outputs.data(), nullptr},
                  nullptr,
                  space.actions.data(),
                  rollout_.log_probs.data + at,
                  network_->exploration()};
  if (const i64 width = rollout_.masks.shape[2]) {
    to_columns(
        rollout_.masks.data + at * width, width, count, [](i64 i) { return i; },
        space.masks.data());
    tile.masks = space.masks.data();
  }
  if (!greedy_) {
    kernels.uniforms(keys.seed, keys.first_index + u32(span.first), keys.first_step + span.time,
                     count, parts, space.uniforms.data());
    tile.uniforms = space.uniforms.data();
  }
  kernels.sample(tile);

  if (!actions.choices) {
    kernels.transpose(tile.actions, kTile, parts, count, static_cast<float*>(actions_) + at * parts,
                      parts);
    return;
  }
  i64* chosen = static_cast<i64*>(actions_) + at * parts;
  for (i64 part = 0; part < parts; ++part) {
    for (i64 i = 0; i < count; ++i)
      chosen[i * parts + part] = larger(int(tile.actions[part * kTile + i]), 0);
  }
}

void Actor::settle_tile(const Span& span, const u8* final_observations) {
  Workspace& space = workspaces_[span.thread];
  const i64 at = span.time * envs_ + span.first, count = span.count, size = state_size_;
  const bool *terminated = rollout_.terminated.data + at, *truncated = rollout_.truncated.data + at;
  float *final_values = rollout_.final_values.data + at, *state = live_state(span.first);
  zero_floats(final_values, count);
  if (std::memchr(truncated, true, size_t(count))) {
    const void* rows[kTile];
    i64 envs[kTile], found = 0;
    for (i64 env = 0; env < count; ++env) {
      if (!truncated[env]) continue;
      std::copy_n(state + env * size, size, space.state.data() + found * size);
      rows[found] = final_observations + env * row_bytes_;
      envs[found++] = env;
    }
    const float* values = forward(rows, found, space.state.data(), {}, space);
    for (i64 i = 0; i < found; ++i) final_values[envs[i]] = values[i];
  }
  for (i64 env = 0; size > 0 && env < count; ++env) {
    if (terminated[env] || truncated[env]) zero_floats(state + env * size, size);
  }
  if (span.time + 1 == horizon_) return;
  bool* starts = rollout_.starts.data + at + envs_;
  for (i64 env = 0; env < count; ++env) starts[env] = terminated[env] | truncated[env];
}

void action_uniforms(u64 seed, u32 first_index, u64 first_step, const Array<float>& out) {
  const i64 horizon = out.axis(0, 3, "out"), count = out.axis(1, 3, "out"),
            parts = out.axis(2, 3, "out");
  float* next = out.data;
  for (i64 time = 0; time < horizon; ++time) {
    for (i64 env = 0; env < count; ++env) {
      for (i64 part = 0; part < parts; ++part) {
        const RandomBlock block =
            action_block(seed, first_index + u32(env), first_step + time, u32(part / 4));
        *next++ = unit_float(block.word[part % 4]);
      }
    }
  }
}

}  // namespace runner
