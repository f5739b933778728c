#include "kernels/actor.hpp"

#include <algorithm>
#include <numeric>

#include "core/random.hpp"

namespace runner {
namespace {

template <class... Types>
i64 last_axis(const AnyArray<Types...>& any, const std::string& name) {
  return std::visit([&](const auto& array) { return array.axis(2, 3, name); }, any);
}

}  // namespace

Actor::Actor(Engine engine, std::shared_ptr<Plan> plan, std::vector<ColumnArray> arrays,
             Rollout rollout)
    : interpreter_(engine, plan, std::move(arrays)),
      rollout_(std::move(rollout)),
      bytes_(rollout_.observations.index() == 1),
      horizon_(rollout_.rewards.axis(0, 2, "rewards")),
      envs_(rollout_.rewards.axis(1, 2, "rewards")),
      features_(last_axis(rollout_.observations, "observations")),
      parts_(last_axis(rollout_.actions, "actions")),
      row_bytes_(features_ * (bytes_ ? 1 : 4)),
      tile_(plan->groups * kLineFloats) {
  const bool continuous = rollout_.actions.index() == 1;
  observations_ = static_cast<u8*>(
      expect(rollout_.observations, bytes_, {horizon_ + 1, envs_, features_}, "observations"));
  actions_ =
      static_cast<u8*>(expect(rollout_.actions, continuous, {horizon_, envs_, parts_}, "actions"));
  require(rollout_.masks.shape.size() == 3 && rollout_.states.shape.size() == 3,
          "masks and states must have three axes");
  const i64 choices = rollout_.masks.shape[2];
  state_size_ = rollout_.states.shape[2];
  rollout_.masks.expect({horizon_, envs_, choices}, "masks");
  rollout_.values.expect({horizon_ + 1, envs_}, "values");
  rollout_.states.expect({2, envs_, state_size_}, "states");
  const Shape steps{horizon_, envs_};
  rollout_.log_probs.expect(steps, "log_probs");
  rollout_.terminated.expect(steps, "terminated");
  rollout_.truncated.expect(steps, "truncated");
  rollout_.starts.expect(steps, "starts");
  rollout_.final_values.expect(steps, "final_values");

  const auto& passes = plan->passes();
  require(passes.size() == 1 && passes[0].sweeps.size() == 1 && passes[0].sweeps[0].start.empty() &&
              passes[0].after.empty() &&
              passes[0].sums + passes[0].maxima + plan->kept + plan->scanned_steps() == 0,
          "a plan that acts must treat each env by itself");
  const i64 widths[kColumns] = {features_, state_size_, choices, parts_, parts_, 1, 1, state_size_};
  for (size_t i = 0; i < plan->columns().size(); ++i) {
    const auto [role, width] = plan->columns()[i];
    const auto wanted = i < kActions   ? ColumnUse::loaded
                        : i < kColumns ? ColumnUse::stored
                                       : ColumnUse::read;
    require(role == ColumnUse::none || (role == wanted && (i >= kColumns || width == widths[i])),
            "the plan's column " + std::to_string(i) + " does not fit the rollout");
  }
  std::vector<Column> columns = interpreter_.columns();
  columns.resize(larger<size_t>(columns.size(), kColumns));
  for (int i = 0; i < kColumns; ++i) columns[i] = {Column::floats, nullptr, 0, widths[i]};
  columns[kObservations].type = bytes_ ? Column::bytes : Column::floats;
  columns[kMasks].type = Column::bytes;
  columns[kActions].type = continuous ? Column::floats : Column::integers;
  for (int thread = 0; thread < engine.pool().threads(); ++thread)
    workspaces_.push_back({columns, Buffer<float>(kTile * parts_)});
  std::iota(in_order_, in_order_ + kTile, 0);
}

void Actor::act(const Span& span, const ActionKeys& keys) {
  if (span.time == 0) {
    std::copy_n(live_state(span.first), span.count * state_size_,
                rollout_.states.data + span.first * state_size_);
    std::fill_n(rollout_.starts.data + span.first, span.count, false);
  }
  for (i64 i = 0; i < span.count; i += tile_) {
    act_tile({span.time, span.first + i, smaller(tile_, span.count - i), span.thread}, keys);
  }
}

void Actor::finish_step(const Span& span, const ActionKeys& keys, const u8* final_observations) {
  for (i64 i = 0; i < span.count; i += tile_) {
    finish_step_tile({span.time, span.first + i, smaller(tile_, span.count - i), span.thread}, keys,
                     final_observations + i * row_bytes_);
  }
}

void Actor::act_all(i64 time, u64 seed, u32 first_index, u64 first_step, std::optional<i64> count) {
  require(time >= 0 && time <= horizon_, "time must be from 0 to the horizon");
  const i64 rows = count.value_or(envs_);
  require(rows >= 1 && rows <= envs_, "count must be from 1 to the number of envs");
  if (time == 0) prepare();
  keys_ = {seed, first_index, first_step};
  // Up to kTile envs run on one thread, which leaves the other cores to the envs' workers.
  interpreter_.engine().pool().split(rows, kTile, [&](i64 first, i64 some, int thread) {
    act({time, first, some, thread}, keys_);
  });
}

void Actor::finish_step_all(i64 time, const Observations& final_observations) {
  require(time >= 0 && time < horizon_, "time must be from 0 to below the horizon");
  const void* rows = expect(final_observations, bytes_, {envs_, features_}, "final_observations");
  interpreter_.engine().pool().run(1, [&](i64, int thread) {
    finish_step({time, 0, envs_, thread}, keys_, static_cast<const u8*>(rows));
  });
}

void Actor::act_tile(const Span& span, const ActionKeys& keys) {
  const i64 at = span.time * envs_ + span.first;
  Prefetch next_rows;
  // At the horizon the state stays, because the next rollout starts with this observation again.
  if (span.time < horizon_) {
    Workspace& space = workspaces_[span.thread];
    Column* columns = space.columns.data();
    interpreter_.engine().kernels().uniforms(keys.seed, keys.first_index + u32(span.first),
                                             keys.first_step + span.time, span.count, parts_,
                                             space.uniforms.data());
    columns[kMasks].data = rollout_.masks.data + at * columns[kMasks].width;
    columns[kUniforms].data = space.uniforms.data();
    columns[kActions].data =
        actions_ + at * parts_ * (columns[kActions].type == Column::floats ? 4 : 8);
    columns[kLogProbs].data = rollout_.log_probs.data + at;
    columns[kNextState].data = live_state(span.first);
    next_rows = {observations(at + envs_), in_order_, span.count, row_bytes_};
  }
  run(span, keys, observations(at), in_order_, rollout_.values.data + at, next_rows);
}

void Actor::run(const Span& span, const ActionKeys& keys, const u8* observations,
                const i64* indices, float* values, Prefetch next_rows) {
  Column* columns = workspaces_[span.thread].columns.data();
  columns[kObservations].data = const_cast<u8*>(observations);
  columns[kState].data = live_state(span.first);
  columns[kValues].data = values;
  Tile tile = interpreter_.tile(span.count, span.thread);
  tile.columns = columns, tile.indices = indices, tile.next_rows = next_rows;
  tile.noise = {keys.seed, keys.first_step + span.time, keys.first_index + u32(span.first)};
  interpreter_.run(interpreter_.plan().passes()[0].sweeps[0].body, tile);
  for (int i = 0; i < kColumns; ++i) columns[i].data = nullptr;
}

void Actor::finish_step_tile(const Span& span, const ActionKeys& keys,
                             const u8* final_observations) {
  const i64 at = span.time * envs_ + span.first, count = span.count, size = state_size_;
  const bool *terminated = rollout_.terminated.data + at, *truncated = rollout_.truncated.data + at;
  float *final_values = rollout_.final_values.data + at, *state = live_state(span.first);
  std::fill_n(final_values, count, 0.0f);
  if (std::memchr(truncated, true, size_t(count))) {
    // Whole groups, so that an env's noise does not depend on which others were truncated.
    for (i64 first = 0; first < count; first += kLineFloats) {
      const i64 rows = smaller(kLineFloats, count - first);
      if (!std::memchr(truncated + first, true, size_t(rows))) continue;
      // Only the truncated envs have a final observation, so the others' lanes repeat one of those.
      const i64 some = std::find(truncated + first, truncated + count, true) - truncated - first;
      i64 indices[kLineFloats];
      float values[kLineFloats] = {};
      for (i64 i = 0; i < rows; ++i) indices[i] = truncated[first + i] ? i : some;
      run({span.time + 1, span.first + first, rows, span.thread}, keys,
          final_observations + first * row_bytes_, indices, values);
      for (i64 i = 0; i < rows; ++i) final_values[first + i] = truncated[first + i] ? values[i] : 0;
    }
  }
  for (i64 env = 0; size > 0 && env < count; ++env) {
    if (terminated[env] || truncated[env]) std::fill_n(state + env * size, size, 0.0f);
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
