#include "core/env_kind.hpp"

#include <algorithm>
#include <utility>

namespace runner {
namespace {

ActionPart control_part(const Spec& spec) {
  const float low = spec.control_low, high = spec.control_high, radius = (high - low) / 2;
  return is_bounded(spec) ? ActionPart{low, high, low + radius, radius} : ActionPart{low, high};
}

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
  check_spec();
  for (int part = 0; part < spec_.parts(); ++part) {
    parts_.push_back(spec_.controls ? control_part(spec_)
                                    : ActionPart{0, double(spec_.choices[part] - 1)});
  }
  count_choices();
  std::vector<const char*> names(size_t(table_->statistics(nullptr)));
  table_->statistics(names.data());
  statistics_.assign(names.begin(), names.end());
}

EnvKind::EnvKind(const std::string& name, ClassEnv env)
    : name_(name),
      class_(env),
      parts_(std::move(env.parts)),
      statistics_(std::move(env.statistics)) {
  require(env.function && env.raise_fault && env.state_bytes > 0 && env.observation_size > 0 &&
              !parts_.empty() && env.agents >= 1 && env.agents <= kMostAgents,
          name + " must have a function, a state, an observation, an action and an agent");
  spec_.observation_shape[0] = env.observation_size;
  spec_.observation_bytes = env.observation_bytes;
  spec_.controls = env.continuous ? int(parts_.size()) : 0;
  spec_.masked = env.masked;
  spec_.agents = env.agents;
  spec_.turn_based = env.turn_based;
  count_choices();
}

void EnvKind::check_spec() const {
  const std::string& name = name_;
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
  require(spec_.teams == 0 || (spec_.teams > 0 && spec_.agents % spec_.teams == 0),
          name + " must have a number of teams that divides its number of agents");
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

void EnvKind::count_choices() {
  for (const ActionPart& part : parts_) mask_size_ += spec_.masked ? part.choices() : 0;
}

bool EnvKind::ignores_its_mask() const { return table_ && table_->has_mask && !spec_.masked.given; }

bool EnvKind::fits(const EnvKind& other) const {
  const auto sizes = [](const EnvKind& kind) {
    const Spec& spec = kind.spec_;
    return Shape{spec.observation_size(), spec.observation_bytes, spec.controls, spec.agents};
  };
  return table_ && table_ == other.table_ && sizes(*this) == sizes(other) &&
         mask_size_ == other.mask_size_ && parts_ == other.parts_;
}

void EnvKind::call_class(Operation operation, const EnvTile& tile, const void* rows,
                         const StepResults& results) const {
  const auto word = [](const void* address) { return i64(std::uintptr_t(address)); };
  const i64 words[] = {operation,
                       tile.count,
                       i64(tile.seed),
                       tile.first_index,
                       tile.first_episodes_only,
                       word(tile.params),
                       word(class_->tables.data),
                       word(tile.states),
                       word(tile.totals),
                       word(rows),
                       word(results.rewards),
                       word(results.terminated),
                       word(results.truncated),
                       word(results.final_observations),
                       tile.resets};
  if (reinterpret_cast<i64 (*)(i64)>(class_->function)(word(words))) return;
  class_->raise_fault();
  throw std::runtime_error(name_ + " has failed");
}

void EnvKind::reset(const EnvTile& tile) const {
  table_ ? table_->reset(&tile) : call_class(kReset, tile, nullptr);
}

void EnvKind::step(const EnvTile& tile, const void* actions, const StepResults& results) const {
  table_ ? table_->step(&tile, actions, &results) : call_class(kStep, tile, actions, results);
}

void EnvKind::observe(const EnvTile& tile, void* observations) const {
  table_ ? table_->observe(&tile, observations) : call_class(kObserve, tile, observations);
}

void EnvKind::mask(const EnvTile& tile, bool* legal) const {
  table_ ? table_->mask(&tile, legal) : call_class(kMask, tile, legal);
}

void EnvKind::draw(const EnvTile& tile, u8* pictures) const {
  require(table_, name_ + " draws in Python");
  table_->draw(&tile, pictures);
}

void EnvKind::to_move(const EnvTile& tile, i64* agents) const {
  table_ ? table_->to_move(&tile, agents) : call_class(kToMove, tile, agents);
}

}  // namespace runner
