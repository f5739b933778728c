#include "kernels/collect.hpp"

namespace runner {

constexpr i64 kTilesPerThread = 16;

Collect::Collect(Engine engine, std::shared_ptr<Network> network, std::shared_ptr<EnvBatch> envs,
                 Rollout rollout, bool greedy)
    : engine_(std::move(engine)),
      network_(std::move(network)),
      envs_(std::move(envs)),
      rollout_(std::move(rollout)),
      greedy_(greedy),
      horizon_(rollout_.actions.axis(0, 2, "actions")) {
  const i64 count = envs_->count(), size = envs_->spec().observation_size;
  require(network_->inputs() == size && network_->outputs() == envs_->spec().actions + 1,
          "the network must map the env's observation to a logit for each action and a value");
  rollout_.observations.expect({horizon_ + 1, count, size}, "observations");
  rollout_.values.expect({horizon_ + 1, count}, "values");
  const Shape steps{horizon_, count};
  rollout_.actions.expect(steps, "actions");
  rollout_.log_probs.expect(steps, "log_probs");
  rollout_.rewards.expect(steps, "rewards");
  rollout_.terminated.expect(steps, "terminated");
  rollout_.truncated.expect(steps, "truncated");
  rollout_.final_values.expect(steps, "final_values");
  for (int thread = 0; thread < engine_.pool().threads(); ++thread) {
    workspaces_.push_back({network_->workspace(), Buffer<float>(kTile * size)});
  }
}

void Collect::run(u64 first_step) {
  network_->pack(engine_);
  // No env's results depend on its tile, so tiles may shrink until each thread has several, and the
  // wait for the last one is short. Below 16 envs, vectors would be part empty.
  const i64 share = divide_up(envs_->count(), kTilesPerThread * engine_.pool().threads());
  engine_.pool().split(envs_->count(), smaller(kTile, round_up(share, kLineFloats)),
                       [&](i64 first, i64 count, int thread) {
                         play(first, count, first_step, workspaces_[thread]);
                       });
}

const float* Collect::values(const Workspace& space) const {
  return space.network.outputs.data() + envs_->spec().actions * kTile;
}

void Collect::play(i64 first, i64 count, u64 first_step, Workspace& space) {
  const Kernels& kernels = engine_.kernels();
  const EnvTile envs = envs_->tile(first, count);
  const i64 stride = envs_->count(), size = network_->inputs();
  const float *rows[kTile], *next_rows[kTile];
  float uniforms[kTile] = {};
  for (i64 time = 0;; ++time) {
    const i64 at = time * stride + first, upcoming = time < horizon_ ? count : 0;
    float* observations = rollout_.observations.data + at * size;
    for (i64 i = 0; i < count; ++i) rows[i] = observations + i * size;
    for (i64 i = 0; i < upcoming; ++i) next_rows[i] = rows[i] + stride * size;
    envs_->table().observe(&envs, observations);
    network_->forward(kernels, rows, count, space.network, {next_rows, upcoming, size});
    std::memcpy(rollout_.values.data + at, values(space), size_t(count) * sizeof(float));
    if (time == horizon_) return;

    if (!greedy_) kernels.uniforms(envs.seed, envs.first_index, first_step + time, count, uniforms);
    i64 actions[kTile];
    kernels.sample({count, envs_->spec().actions, space.network.outputs.data(),
                    greedy_ ? nullptr : uniforms, actions, rollout_.log_probs.data + at});
    std::memcpy(rollout_.actions.data + at, actions, size_t(count) * sizeof(i64));
    const StepResults results{rollout_.rewards.data + at, rollout_.terminated.data + at,
                              rollout_.truncated.data + at, space.final_observations.data()};
    envs_->table().step(&envs, actions, &results);
    value_truncated(at, count, space);
  }
}

void Collect::value_truncated(i64 at, i64 count, Workspace& space) {
  float* final_values = rollout_.final_values.data + at;
  std::memset(final_values, 0, size_t(count) * sizeof(float));
  if (!std::memchr(rollout_.truncated.data + at, true, size_t(count))) return;
  const float* rows[kTile];
  i64 envs[kTile], found = 0;
  for (i64 env = 0; env < count; ++env) {
    if (!rollout_.truncated.data[at + env]) continue;
    rows[found] = space.final_observations.data() + env * network_->inputs();
    envs[found++] = env;
  }
  network_->forward(engine_.kernels(), rows, found, space.network);
  for (i64 i = 0; i < found; ++i) final_values[envs[i]] = values(space)[i];
}

void action_uniforms(u64 seed, u32 first_index, u64 first_step, const Array<float>& out) {
  const i64 horizon = out.axis(0, 2, "out"), count = out.axis(1, 2, "out");
  for (i64 time = 0; time < horizon; ++time) {
    for (i64 env = 0; env < count; ++env) {
      out.data[time * count + env] = unit_float(
          random_block(seed, Purpose::action, first_index + u32(env), first_step + time).word[0]);
    }
  }
}

}  // namespace runner
