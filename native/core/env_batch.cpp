#include "core/env_batch.hpp"

#include <algorithm>
#include <utility>

namespace runner {
namespace {

// Enough work (about 10 microseconds) to be worth handing to another thread.
constexpr i64 kEnvsPerTask = 256;

}  // namespace

EnvBatch::EnvBatch(std::shared_ptr<EnvKind> kind, i64 count, u64 seed, i64 first_index,
                   std::shared_ptr<Pool> pool)
    : kind_(std::move(kind)),
      pool_(std::move(pool)),
      count_(count),
      first_index_(first_index),
      total_names_{"episodes", "return", "length"} {
  require(count >= 1 && first_index >= 0 && count <= (i64(1) << 32) - first_index,
          "there must be at least one env, with indices from 0 to below 2^32");
  require(count % spec().agents == 0, "the count must be of whole worlds' agents");
  total_names_.insert(total_names_.end(), kind_->statistics().begin(), kind_->statistics().end());
  states_ = Buffer<u8>(worlds() * kind_->state_bytes());
  totals_ = Buffer<double>(worlds() * std::ssize(total_names_));
  reset(seed);
}

EnvTile EnvBatch::tile(i64 first, i64 count) const {
  const i64 stride = std::ssize(total_names_), world = first / spec().agents;
  return {.params = kind_->params(),
          .states = states_.data() + world * kind_->state_bytes(),
          .totals = totals_.data() + world * stride,
          .totals_stride = stride,
          .seed = seed_,
          .first_index = u32(first_index_ + first),
          .count = count,
          .episode_params = follows_ ? episode_params() + world * kind_->params_bytes() : nullptr,
          .first_episodes_only = first_episodes_only,
          .resets = resets};
}

void EnvBatch::follow(std::shared_ptr<EnvKind> kind) {
  require(kind->fits(*kind_), kind_->name() + " must keep its spaces when its parameters change");
  if (!std::exchange(follows_, true)) {
    const i64 bytes = kind_->params_bytes();
    episode_params_ = Buffer<u8>(worlds() * bytes);
    for (i64 world = 0; world < worlds(); ++world)
      std::memcpy(episode_params() + world * bytes, kind_->params(), size_t(bytes));
  }
  kind_ = std::move(kind);
}

template <class Body>
void EnvBatch::each_tile(const Body& body) {
  split(*pool_, round_up(kEnvsPerTask, spec().agents),
        [&](i64 first, i64 count, int) { body(first, tile(first, count)); });
}

void EnvBatch::reset(u64 seed) {
  seed_ = seed;
  each_tile([&](i64, const EnvTile& envs) { kind_->reset(envs); });
}

u8* EnvBatch::rows_of(const Observations& observations, const std::string& name) const {
  const Shape shape{count_, spec().observation_size()};
  return static_cast<u8*>(expect(observations, spec().observation_bytes, shape, name));
}

void EnvBatch::observe(const Observations& observations) {
  u8* rows = rows_of(observations, "observations");
  each_tile([&](i64 first, const EnvTile& envs) {
    kind_->observe(envs, rows + first * observation_bytes());
  });
}

void EnvBatch::mask_tile(const EnvTile& envs, bool* legal) const {
  std::fill_n(legal, envs.count * kind_->mask_size(), false);
  kind_->mask(envs, legal);
  const auto& parts = kind_->parts();
  for (i64 env = 0; env < envs.count; ++env) {
    for (size_t part = 0; part < parts.size(); legal += parts[part++].choices()) {
      if (std::memchr(legal, true, size_t(parts[part].choices()))) continue;
      throw EnvError("the action mask of " + kind_->name() + " has no legal action" +
                     (parts.size() > 1 ? " in part " + std::to_string(part) : "") +
                     ". Keep one legal, such as a move that does nothing, or end the episode.");
    }
  }
}

void EnvBatch::mask(const Array<bool>& legal) {
  require(spec().masked, "this env has no mask");
  const i64 size = kind_->mask_size();
  legal.expect({count_, size}, "legal");
  each_tile([&](i64 first, const EnvTile& envs) { mask_tile(envs, legal.data + first * size); });
}

void EnvBatch::to_move(const Array<i64>& agents) {
  require(spec().turn_based, "this env is not turn-based");
  agents.expect({worlds()}, "agents");
  const i64 count = spec().agents;
  each_tile(
      [&](i64 first, const EnvTile& envs) { kind_->to_move(envs, agents.data + first / count); });
  for (i64 world = 0, end = worlds(); world < end; ++world) {
    if (agents.data[world] >= 0 && agents.data[world] < count) continue;
    throw EnvError("to_move of " + kind_->name() + " is " + std::to_string(agents.data[world]) +
                   ", but must be an agent from 0 to " + std::to_string(count - 1) + ".");
  }
}

// Checks the actions' range in a copy, because an output array may overlap the caller's actions.
template <class T>
std::vector<T> EnvBatch::checked(const Actions& actions) const {
  const i64 parts = std::ssize(kind_->parts());
  const T* given = static_cast<T*>(expect(actions, spec().controls, {count_, parts}, "actions"));
  std::vector<T> copy(given, given + count_ * parts);
  for (i64 part = 0; part < parts; ++part) {
    const T low = T(kind_->parts()[part].low), high = T(kind_->parts()[part].high);
    for (i64 env = 0; env < count_; ++env) {
      const T action = copy[size_t(env * parts + part)];
      if (action >= low && action <= high) continue;
      throw std::invalid_argument("action " + std::to_string(action) + " for env " +
                                  std::to_string(env) + " is not from " + std::to_string(low) +
                                  " to " + std::to_string(high));
    }
  }
  return copy;
}

void EnvBatch::step(const Actions& actions, const Observations& observations,
                    const Array<float>& rewards, const Array<bool>& terminated,
                    const Array<bool>& truncated, const Observations& final_observations,
                    const std::optional<Array<const bool>>& skipped) {
  u8* rows = rows_of(observations, "observations");
  u8* final_rows = rows_of(final_observations, "final_observations");
  rewards.expect({count_}, "rewards");
  terminated.expect({count_}, "terminated");
  truncated.expect({count_}, "truncated");
  const i64 bytes = observation_bytes(), parts = std::ssize(kind_->parts());
  if (skipped) skipped->expect({worlds()}, "skipped");
  const i64 agents = spec().agents;
  const auto play = [&](const auto& safe) {
    each_tile([&](i64 first, const EnvTile& all) {
      // Each round steps one run of consecutive worlds, and passes the skipped world after it.
      for (const i64 last = first + all.count; first < last;) {
        i64 end = skipped ? first : last;
        while (end < last && !skipped->data[end / agents]) end += agents;
        if (end > first) {
          const EnvTile envs = tile(first, end - first);
          const StepResults results{rewards.data + first, terminated.data + first,
                                    truncated.data + first, final_rows + first * bytes};
          kind_->step(envs, safe.data() + first * parts, results);
          kind_->observe(envs, rows + first * bytes);
        }
        first = end + agents;
      }
    });
  };
  spec().controls ? play(checked<float>(actions)) : play(checked<i64>(actions));
}

void EnvBatch::draw(const Array<u8>& pictures) {
  const i64 width = spec().picture_width, height = spec().picture_height;
  pictures.expect({worlds(), height, width, 3}, "pictures");
  each_tile([&](i64 first, const EnvTile& envs) {
    kind_->draw(envs, pictures.data + first / spec().agents * height * width * 3);
  });
}

std::map<std::string, double> EnvBatch::take_totals() {
  const i64 stride = std::ssize(total_names_);
  std::vector<double> sums(total_names_.size());
  for (i64 world = 0, count = worlds(); world < count; ++world) {
    double* totals = totals_.data() + world * stride;
    if (totals[kEpisodes] == 0) continue;
    for (i64 i = 0; i < stride; ++i) sums[i] += std::exchange(totals[i], 0);
  }
  std::map<std::string, double> named;
  for (i64 i = 0; i < stride; ++i) named[total_names_[i]] = sums[i];
  return named;
}

}  // namespace runner
