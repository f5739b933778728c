#include "kernels/collect.hpp"

#include <algorithm>

namespace runner {
namespace {

constexpr i64 kTilesPerThread = 16;

// The twin of Actions.for_env in runner/envs/actions.py. NaN becomes the lower bound.
float within_bounds(const Spec& spec, float action) {
  const float low = spec.control_low, high = spec.control_high, radius = (high - low) / 2;
  if (radius - radius == 0) action = low + radius + radius * action;
  return action >= low ? smaller(action, high) : low;
}

}  // namespace

Collect::Collect(Engine engine, std::shared_ptr<Network> network, std::shared_ptr<EnvBatch> envs,
                 Rollout rollout, bool greedy)
    : engine_(std::move(engine)),
      network_(std::move(network)),
      envs_(std::move(envs)),
      rollout_(std::move(rollout)),
      greedy_(greedy),
      horizon_(rollout_.rewards.axis(0, 2, "rewards")),
      parts_(envs_->spec().parts()),
      row_bytes_(envs_->observation_bytes()) {
  const Spec& spec = envs_->spec();
  const i64 count = envs_->count(), size = spec.observation_size();
  require(network_->inputs() == size && network_->action_space().parts == parts_ &&
              network_->choices() == Shape(spec.choices, spec.choices + parts_ - spec.controls),
          "the network must map the env's observation to the env's kind of action");
  observations_ = static_cast<u8*>(expect(rollout_.observations, spec.observation_bytes,
                                          {horizon_ + 1, count, size}, "observations"));
  actions_ = expect(rollout_.actions, spec.controls, {horizon_, count, parts_}, "actions");
  rollout_.masks.expect({horizon_, count, spec.masked ? spec.all_choices() : 0}, "masks");
  rollout_.values.expect({horizon_ + 1, count}, "values");
  rollout_.states.expect({2, count, network_->state_size()}, "states");
  const Shape steps{horizon_, count};
  rollout_.log_probs.expect(steps, "log_probs");
  rollout_.rewards.expect(steps, "rewards");
  rollout_.terminated.expect(steps, "terminated");
  rollout_.truncated.expect(steps, "truncated");
  rollout_.starts.expect(steps, "starts");
  rollout_.final_values.expect(steps, "final_values");
  for (int thread = 0; thread < engine_.pool().threads(); ++thread) {
    const auto rows_of = [](i64 width) { return Buffer<float>(kTile * width); };
    const i64 rows = larger<i64>(kTile, spec.agents);
    workspaces_.push_back({network_->workspace(kTile), Buffer<u8>(rows * row_bytes_),
                           rows_of(network_->state_size()), rows_of(spec.all_choices()),
                           rows_of(parts_), rows_of(parts_), Buffer<float>(rows * parts_),
                           Buffer<i64>(rows * parts_)});
  }
}

void Collect::run(u64 first_step) {
  network_->pack(engine_.kernels());
  // No env's results depend on its tile, so tiles may shrink until each thread has several, and the
  // wait for the last one is short. Below 16 envs, vectors would be part empty.
  const i64 share = divide_up(envs_->count(), kTilesPerThread * engine_.pool().threads());
  const i64 wanted = smaller(kTile, round_up(share, kLineFloats)), agents = envs_->spec().agents;
  engine_.pool().split(envs_->count(), larger<i64>(wanted / agents, 1) * agents,
                       [&](i64 first, i64 count, int thread) {
                         play(first, count, first_step, workspaces_[thread]);
                       });
}

void Collect::play(i64 first, i64 count, u64 first_step, Workspace& space) {
  const EnvTile envs = envs_->tile(first, count);
  const Spec& spec = envs_->spec();
  const i64 stride = envs_->count(), state_size = network_->state_size();
  float* state = rollout_.states.data + (stride + first) * state_size;
  std::copy_n(state, count * state_size, rollout_.states.data + first * state_size);
  std::fill_n(rollout_.starts.data + first, count, false);
  const void* actions =
      spec.controls ? static_cast<void*>(space.controls.data()) : space.chosen.data();

  for (i64 time = 0;; ++time) {
    const i64 at = time * stride + first;
    envs_->table().observe(&envs, observations_ + at * row_bytes_);
    if (spec.masked && time < horizon_) {
      envs_->mask_tile(envs, rollout_.masks.data + at * rollout_.masks.shape[2]);
    }
    for (i64 i = 0; i < count; i += kTile) {
      act(envs, i, smaller(kTile, count - i), at + i, first_step + time, state + i * state_size,
          space);
    }
    if (time == horizon_) return;

    const StepResults results{rollout_.rewards.data + at, rollout_.terminated.data + at,
                              rollout_.truncated.data + at, space.final_observations.data()};
    envs_->table().step(&envs, actions, &results);
    for (i64 i = 0; i < count; i += kTile) {
      end_episodes(i, smaller(kTile, count - i), at + i, state + i * state_size, space);
    }
    for (i64 i = 0; time + 1 < horizon_ && i < count; ++i) {
      rollout_.starts.data[at + stride + i] = results.terminated[i] | results.truncated[i];
    }
  }
}

void Collect::act(const EnvTile& envs, i64 offset, i64 count, i64 at, u64 step, float* state,
                  Workspace& space) {
  const i64 stride = envs_->count();
  const bool last = at >= horizon_ * stride;
  const void *rows[kTile], *next_rows[kTile];
  for (i64 i = 0; i < count; ++i) rows[i] = observations_ + (at + i) * row_bytes_;
  for (i64 i = 0; i < count && !last; ++i)
    next_rows[i] = observations_ + (at + stride + i) * row_bytes_;
  if (last) {  // the next rollout starts with this observation again
    std::copy_n(state, count * network_->state_size(), space.state.data());
    state = space.state.data();
  }
  const float* values =
      forward(rows, count, state, {next_rows, last ? 0 : count, row_bytes_}, space);
  copy_floats(values, count, rollout_.values.data + at);
  if (!last) choose(envs, offset, count, at, step, space);
}

const float* Collect::forward(const void* const* rows, i64 count, float* state, Upcoming upcoming,
                              Workspace& space) {
  const Tile tile{engine_.kernels(), 1, count, nullptr, state, network_->state_size(), upcoming};
  network_->forward(tile, rows, envs_->spec().observation_bytes, space.network);
  network_->read_outputs(engine_.kernels(), 0, count, space.network);
  return space.network.outputs.data() + (network_->outputs() - 1) * kTile;
}

void Collect::choose(const EnvTile& envs, i64 offset, i64 count, i64 at, u64 step,
                     Workspace& space) {
  const Kernels& kernels = engine_.kernels();
  const Spec& spec = envs_->spec();
  const i64 parts = parts_;
  SampleTile tile{{count, network_->action_space(), space.network.outputs.data(), nullptr},
                  nullptr,
                  space.actions.data(),
                  rollout_.log_probs.data + at};
  if (spec.masked) {
    const i64 width = rollout_.masks.shape[2];
    const bool* legal = rollout_.masks.data + at * width;
    to_columns(legal, width, count, [](i64 i) { return i; }, space.masks.data());
    tile.masks = space.masks.data();
  }
  if (!greedy_) {
    kernels.uniforms(envs.seed, envs.first_index + u32(offset), step, count, parts,
                     space.uniforms.data());
    tile.uniforms = space.uniforms.data();
  }
  kernels.sample(tile);

  if (spec.controls) {
    float* stored = static_cast<float*>(actions_) + at * parts;
    float* controls = space.controls.data() + offset * parts;
    kernels.transpose(tile.actions, kTile, parts, count, stored, parts);
    for (i64 i = 0; i < count * parts; ++i) controls[i] = within_bounds(spec, stored[i]);
    return;
  }
  i64* chosen = space.chosen.data() + offset * parts;
  for (i64 part = 0; part < parts; ++part) {
    for (i64 i = 0; i < count; ++i)
      chosen[i * parts + part] = larger(int(tile.actions[part * kTile + i]), 0);
  }
  std::copy_n(chosen, count * parts, static_cast<i64*>(actions_) + at * parts);
}

// Values the final observations of truncated episodes, and forgets the episodes that have ended.
void Collect::end_episodes(i64 offset, i64 count, i64 at, float* state, Workspace& space) {
  const bool *terminated = rollout_.terminated.data + at, *truncated = rollout_.truncated.data + at;
  const i64 size = network_->state_size();
  float* final_values = rollout_.final_values.data + at;
  zero_floats(final_values, count);
  if (std::memchr(truncated, true, size_t(count))) {
    const void* rows[kTile];
    i64 envs[kTile], found = 0;
    for (i64 env = 0; env < count; ++env) {
      if (!truncated[env]) continue;
      std::copy_n(state + env * size, size, space.state.data() + found * size);
      rows[found] = space.final_observations.data() + (offset + env) * row_bytes_;
      envs[found++] = env;
    }
    const float* values = forward(rows, found, space.state.data(), {}, space);
    for (i64 i = 0; i < found; ++i) final_values[envs[i]] = values[i];
  }
  for (i64 env = 0; size > 0 && env < count; ++env) {
    if (terminated[env] || truncated[env]) zero_floats(state + env * size, size);
  }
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
