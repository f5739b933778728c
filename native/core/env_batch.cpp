#include "core/env_batch.hpp"

#include <algorithm>
#include <utility>

namespace runner {
namespace {

// Enough work (about 10 microseconds) to be worth handing to another thread.
constexpr i64 kEnvsPerTask = 256;

}  // namespace

std::vector<Parameter> env_parameters(const std::string& name, const std::string& library) {
  const EnvTable& table = find_env(name, library);
  std::vector<Parameter> parameters(size_t(table.parameters(nullptr)));
  table.parameters(parameters.data());
  return parameters;
}

EnvKind::EnvKind(const std::string& name, std::map<std::string, double> parameters,
                 const std::string& library)
    : name_(name), table_(&find_env(name, library)), params_(table_->params_bytes) {
  std::vector<double> values;
  for (const Parameter& parameter : env_parameters(name, library)) {
    const auto given = parameters.extract(parameter.name);
    const double value = given ? given.mapped() : parameter.initial;
    require(value >= parameter.low && value <= parameter.high,
            name + ": " + parameter.name + " is out of range");
    values.push_back(value);
  }
  if (!parameters.empty()) {
    throw std::invalid_argument(name + " has no parameter " + parameters.begin()->first);
  }
  spec_ = table_->configure(params_.data(), values.data());
  const auto negative = [](int length) { return length < 0; };
  require(spec_.observation_shape[0] > 0 && std::ranges::none_of(spec_.observation_shape, negative),
          name + " must have an observation_shape of positive lengths");
  require(std::ranges::none_of(spec_.choices, negative) && spec_.controls >= 0 &&
              (spec_.choices[0] > 0) != (spec_.controls > 0) && !(spec_.controls && spec_.masked),
          name + " must have either choices or controls, and a mask only for choices");
  double size = 1;
  for (int length : spec_.observation_shape) size *= larger(length, 1);
  require(size < 1e9, name + " must have an observation of fewer than a billion values");
  require(spec_.agents >= 1 && spec_.agents <= kMostAgents,
          name + " must have from 1 to " + std::to_string(kMostAgents) + " agents");
  require(spec_.max_steps >= 1, name + " must have a max_steps of 1 or more");
  require(spec_.picture_width >= 0 && spec_.picture_height >= 0,
          name + " must have a picture of no negative size");
  require(!spec_.controls || spec_.control_low <= spec_.control_high,
          name + " must have a control_low that is not above its control_high");
  const Goal& goal = spec_.goal;
  const auto inside = [&](int at) { return at >= 0 && double(at) + goal.size <= size; };
  require(goal.size >= 0 && inside(goal.achieved_at) && inside(goal.desired_at) &&
              std::abs(goal.achieved_at - goal.desired_at) >= goal.size && goal.tolerance >= 0,
          name + " must have its two goals apart, inside the observation, and a tolerance from 0");
  if (const char* method = table_->missing_method(&spec_))
    throw std::invalid_argument(name + " needs " + method);
}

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
  total_names_.resize(size_t(kFirstStatistic + table().statistics(nullptr)));
  table().statistics(total_names_.data() + kFirstStatistic);
  states_ = Buffer<u8>(worlds() * table().state_bytes);
  totals_ = Buffer<double>(worlds() * std::ssize(total_names_));
  reset(seed);
}

EnvTile EnvBatch::tile(i64 first, i64 count) const {
  const i64 stride = std::ssize(total_names_), world = first / spec().agents;
  return {.params = kind_->params(),
          .states = states_.data() + world * table().state_bytes,
          .totals = totals_.data() + world * stride,
          .totals_stride = stride,
          .seed = seed_,
          .first_index = u32(first_index_ + first),
          .count = count};
}

template <class Body>
void EnvBatch::each_tile(const Body& body) {
  pool_->split(count_, round_up(kEnvsPerTask, spec().agents), [&](i64 first, i64 count, int) {
    const EnvTile envs = tile(first, count);
    body(first, &envs);
  });
}

void EnvBatch::reset(u64 seed) {
  seed_ = seed;
  each_tile([&](i64, const EnvTile* envs) { table().reset(envs); });
}

u8* EnvBatch::rows_of(const Observations& observations, const std::string& name) const {
  const Shape shape{count_, spec().observation_size()};
  return static_cast<u8*>(expect(observations, spec().observation_bytes, shape, name));
}

void EnvBatch::observe(const Observations& observations) {
  u8* rows = rows_of(observations, "observations");
  each_tile([&](i64 first, const EnvTile* envs) {
    table().observe(envs, rows + first * observation_bytes());
  });
}

void EnvBatch::mask_tile(const EnvTile& envs, bool* legal) const {
  std::fill_n(legal, envs.count * spec().all_choices(), false);
  table().mask(&envs, legal);
  const int parts = spec().parts();
  for (i64 env = 0; env < envs.count; ++env) {
    for (int part = 0; part < parts; legal += spec().choices[part++]) {
      if (std::memchr(legal, true, size_t(spec().choices[part]))) continue;
      throw EnvError("the action mask of " + kind_->name() + " has no legal action" +
                     (parts > 1 ? " in part " + std::to_string(part) : "") +
                     ". Keep one legal, such as a move that does nothing, or end the episode.");
    }
  }
}

void EnvBatch::mask(const Array<bool>& legal) {
  require(spec().masked, "this env has no mask");
  const i64 size = spec().all_choices();
  legal.expect({count_, size}, "legal");
  each_tile([&](i64 first, const EnvTile* envs) { mask_tile(*envs, legal.data + first * size); });
}

// Checks the actions' range in a copy, because an output array may overlap the caller's actions.
template <class T>
std::vector<T> EnvBatch::checked(const Actions& actions) const {
  const Spec& s = spec();
  const i64 parts = s.parts();
  const T* given = static_cast<T*>(expect(actions, s.controls, {count_, parts}, "actions"));
  std::vector<T> copy(given, given + count_ * parts);
  for (i64 part = 0; part < parts; ++part) {
    const T low = s.controls ? T(s.control_low) : 0;
    const T high = s.controls ? T(s.control_high) : T(s.choices[part] - 1);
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
                    const Array<bool>& truncated, const Observations& final_observations) {
  u8* rows = rows_of(observations, "observations");
  u8* final_rows = rows_of(final_observations, "final_observations");
  rewards.expect({count_}, "rewards");
  terminated.expect({count_}, "terminated");
  truncated.expect({count_}, "truncated");
  const i64 bytes = observation_bytes(), parts = spec().parts();
  const auto play = [&](const auto& safe) {
    each_tile([&](i64 first, const EnvTile* envs) {
      const StepResults results{rewards.data + first, terminated.data + first,
                                truncated.data + first, final_rows + first * bytes};
      table().step(envs, safe.data() + first * parts, &results);
      table().observe(envs, rows + first * bytes);
    });
  };
  spec().controls ? play(checked<float>(actions)) : play(checked<i64>(actions));
}

void EnvBatch::draw(const Array<u8>& pictures) {
  const i64 width = spec().picture_width, height = spec().picture_height;
  pictures.expect({worlds(), height, width, 3}, "pictures");
  each_tile([&](i64 first, const EnvTile* envs) {
    table().draw(envs, pictures.data + first / spec().agents * height * width * 3);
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
