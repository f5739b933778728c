#include "core/env_batch.hpp"

#include <utility>

namespace runner {
namespace {

// Enough work (about 10 microseconds) to be worth handing to another thread.
constexpr i64 kEnvsPerTask = 256;

const EnvTable& find_table(const std::string& name) {
  const auto found = env_tables().find(name);
  require(found != env_tables().end(), "there is no native env named " + name);
  return *found->second;
}

}  // namespace

std::vector<Parameter> env_parameters(const std::string& name) {
  const EnvTable& table = find_table(name);
  std::vector<Parameter> parameters(size_t(table.parameters(nullptr)));
  table.parameters(parameters.data());
  return parameters;
}

EnvKind::EnvKind(const std::string& name, std::map<std::string, double> parameters)
    : table_(&find_table(name)), params_(table_->params_bytes) {
  std::vector<double> values;
  for (const Parameter& parameter : env_parameters(name)) {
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
  total_names_.resize(size_t(kFirstStatistic + table().statistics(nullptr)));
  table().statistics(total_names_.data() + kFirstStatistic);
  states_ = Buffer<u8>(count * table().state_bytes);
  totals_ = Buffer<double>(count * std::ssize(total_names_));
  reset(seed);
}

EnvTile EnvBatch::tile(i64 first, i64 count) const {
  const i64 stride = std::ssize(total_names_);
  return {.params = kind_->params(),
          .states = states_.data() + first * table().state_bytes,
          .totals = totals_.data() + first * stride,
          .totals_stride = stride,
          .seed = seed_,
          .first_index = u32(first_index_ + first),
          .count = count};
}

template <class Body>
void EnvBatch::each_tile(const Body& body) {
  pool_->split(count_, kEnvsPerTask, [&](i64 first, i64 count, int) {
    const EnvTile envs = tile(first, count);
    body(first, &envs);
  });
}

void EnvBatch::reset(u64 seed) {
  seed_ = seed;
  each_tile([&](i64, const EnvTile* envs) { table().reset(envs); });
}

void EnvBatch::observe(const Array<float>& observations) {
  const i64 size = spec().observation_size;
  observations.expect({count_, size}, "observations");
  each_tile([&](i64 first, const EnvTile* envs) {
    table().observe(envs, observations.data + first * size);
  });
}

void EnvBatch::step(const Array<const i64>& actions, const Array<float>& observations,
                    const Array<float>& rewards, const Array<bool>& terminated,
                    const Array<bool>& truncated, const Array<float>& final_observations) {
  const i64 size = spec().observation_size;
  actions.expect({count_}, "actions");
  observations.expect({count_, size}, "observations");
  rewards.expect({count_}, "rewards");
  terminated.expect({count_}, "terminated");
  truncated.expect({count_}, "truncated");
  final_observations.expect({count_, size}, "final_observations");
  // A copy, so that what was checked is what the envs get, even if an output overlaps it.
  const std::vector<i64> checked(actions.data, actions.data + count_);
  for (i64 env = 0; env < count_; ++env) {
    if (checked[env] >= 0 && checked[env] < spec().actions) continue;
    throw std::invalid_argument("action " + std::to_string(checked[env]) + " for env " +
                                std::to_string(env) + " is not from 0 to " +
                                std::to_string(spec().actions - 1));
  }
  each_tile([&](i64 first, const EnvTile* envs) {
    const StepResults results{rewards.data + first, terminated.data + first, truncated.data + first,
                              final_observations.data + first * size};
    table().step(envs, checked.data() + first, &results);
    table().observe(envs, observations.data + first * size);
  });
}

void EnvBatch::draw(const Array<u8>& pictures) {
  const i64 width = spec().picture_width, height = spec().picture_height;
  pictures.expect({count_, height, width, 3}, "pictures");
  each_tile([&](i64 first, const EnvTile* envs) {
    table().draw(envs, pictures.data + first * height * width * 3);
  });
}

std::map<std::string, double> EnvBatch::take_totals() {
  const i64 stride = std::ssize(total_names_);
  std::vector<double> sums(total_names_.size());
  for (i64 env = 0; env < count_; ++env) {
    double* totals = totals_.data() + env * stride;
    if (totals[kEpisodes] == 0) continue;
    for (i64 i = 0; i < stride; ++i) sums[i] += std::exchange(totals[i], 0);
  }
  std::map<std::string, double> named;
  for (i64 i = 0; i < stride; ++i) named[total_names_[i]] = sums[i];
  return named;
}

}  // namespace runner
