#include "kernels/collect.hpp"

namespace runner {
namespace {

constexpr i64 kTilesPerThread = 4;

}  // namespace

Collect::Collect(Engine engine, std::shared_ptr<Plan> plan, std::vector<ColumnArray> arrays,
                 std::shared_ptr<EnvBatch> envs, Rollout rollout,
                 std::optional<NextObservations> next, std::optional<Array<const bool>> needed)
    : engine_(engine),
      envs_(std::move(envs)),
      actor_(engine, std::move(plan), std::move(arrays), rollout),
      next_(std::move(next)),
      needed_(std::move(needed)) {
  const Spec& spec = envs_->spec();
  const i64 horizon = actor_.horizon(), count = envs_->count(), size = spec.observation_size();
  const i64 parts = std::ssize(envs_->kind().parts()), rows = larger<i64>(kTile, spec.agents);
  expect(rollout.actions, spec.controls > 0, {horizon, count, parts}, "actions");
  expect(rollout.observations, spec.observation_bytes, {horizon + 1, count, size}, "observations");
  rollout.masks.expect({horizon, count, envs_->kind().mask_size()}, "masks");
  if (needed_) needed_->expect({count}, "needed");
  if (next_) {
    next_observations_ = static_cast<u8*>(expect(next_->observations, spec.observation_bytes,
                                                 {horizon, count, size}, "next_observations"));
    next_->masks.expect(rollout.masks.shape, "next_masks");
  }
  for (int thread = 0; thread < engine_.pool().threads(); ++thread) {
    workspaces_.push_back({Buffer<u8>(rows * envs_->observation_bytes()),
                           Buffer<float>(rows * parts), Buffer<i64>(rows * parts)});
  }
}

void Collect::run(u64 first_step) {
  actor_.prepare();
  // No env's results depend on its tile, so tiles may shrink until each thread has several, and the
  // wait for the last one is short. Below 16 envs, vectors would be part empty.
  const i64 share = divide_up(envs_->count(), kTilesPerThread * engine_.pool().threads());
  const i64 wanted = smaller(kTile, round_up(share, kLineFloats)), agents = envs_->spec().agents;
  envs_->split(engine_.pool(), larger<i64>(wanted / agents, 1) * agents,
               [&](i64 first, i64 count, int thread) {
                 const auto unneeded = [&](i64 world) {
                   return needed_ && !std::memchr(needed_->data + world, true, size_t(agents));
                 };
                 while (count > 0 && unneeded(first)) first += agents, count -= agents;
                 while (count > 0 && unneeded(first + count - agents)) count -= agents;
                 if (count > 0) play(first, count, first_step, thread);
               });
}

void Collect::play(i64 first, i64 count, u64 first_step, int thread) {
  Workspace& space = workspaces_[thread];
  const Rollout& rollout = actor_.rollout();
  const EnvTile envs = envs_->tile(first, count);
  const ActionKeys keys{envs.seed, envs.first_index - u32(first), first_step};
  for (i64 time = 0;; ++time) {
    const i64 at = time * envs_->count() + first;
    const bool last = time == actor_.horizon();
    envs_->kind().observe(envs, actor_.observations(at));
    if (envs_->spec().masked && !last) {
      envs_->mask_tile(envs, rollout.masks.data + at * rollout.masks.shape[2]);
    }
    if (next_ && time > 0) store_next_observations(envs, at - envs_->count());
    actor_.act({time, first, count, thread}, keys);
    if (last) return;
    u8* finals = next_ ? next_observations_ + at * envs_->observation_bytes()
                       : space.final_observations.data();
    const StepResults results{rollout.rewards.data + at, rollout.terminated.data + at,
                              rollout.truncated.data + at, finals};
    envs_->kind().step(envs, for_envs(at, count, space), results);
    actor_.finish_step({time, first, count, thread}, keys, finals);
  }
}

// For the steps at `at`. Where an episode ended, the env has already written its final observation.
void Collect::store_next_observations(const EnvTile& envs, i64 at) const {
  const Rollout& rollout = actor_.rollout();
  const i64 bytes = envs_->observation_bytes(), width = rollout.masks.shape[2];
  if (width) envs_->mask_tile(envs, next_->masks.data + at * width);
  for (i64 i = at; i < at + envs.count; ++i) {
    if (rollout.terminated.data[i] || rollout.truncated.data[i]) {
      std::copy_n(rollout.masks.data + i * width, width, next_->masks.data + i * width);
    } else {
      std::copy_n(actor_.observations(i + envs_->count()), bytes, next_observations_ + i * bytes);
    }
  }
}

// Copies the actions and clamps them to the env's bounds, so that no env gets one out of range.
const void* Collect::for_envs(i64 at, i64 count, Workspace& space) const {
  const i64 parts = std::ssize(envs_->kind().parts());
  const auto map = [&]<class T>(T* out, auto for_env) {
    const T* stored = std::get<Array<T>>(actor_.rollout().actions).data + at * parts;
    for (i64 index = 0; index < parts; ++index) {
      const ActionPart part = envs_->kind().parts()[index];
      for (i64 i = index; i < count * parts; i += parts) out[i] = for_env(part, stored[i]);
    }
    return out;
  };
  if (envs_->spec().controls) {
    return map(space.controls.data(), [](const ActionPart& part, float action) {
      action = part.centre + part.radius * action;
      return action >= float(part.low) ? smaller(action, float(part.high)) : float(part.low);
    });
  }
  return map(space.chosen.data(), [](const ActionPart& part, i64 action) {
    return i64(part.low) + i64(smaller(u64(action), u64(part.choices() - 1)));
  });
}

}  // namespace runner
