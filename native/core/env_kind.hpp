// An env with its parameters set: a C++ env, or a Python class that runner/envs/classes drives.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "core/array.hpp"
#include "core/env_library.hpp"

namespace runner {

// `library` is as for find_env.
std::vector<Parameter> env_parameters(const std::string& name, const std::string& library = "");

// One dimension of an action, in the env's units. A discrete part has the integers from `low` to
// `high`. A continuous part is `centre + radius * a` for the policy's `a`, clamped to those bounds.
struct ActionPart {
  double low, high;
  float centre = 0, radius = 1;

  i64 choices() const { return i64(high - low) + 1; }
  bool operator==(const ActionPart&) const = default;
};

// A `runner.Env`. Its one function takes the words that runner/envs/classes/tiles.py lists, and
// returns 0 if the class has raised an exception.
struct ClassEnv {
  std::uintptr_t function;
  std::function<void()> raise_fault;  // throws that exception
  bool interpreted;                   // the function runs Python, so threads would not help
  Array<const u8> params, tables;
  i64 state_bytes;
  std::vector<std::string> statistics;
  int observation_size;
  bool observation_bytes;
  std::vector<ActionPart> parts;
  bool continuous, masked;
  int agents;
  bool turn_based;
};

class EnvKind {
 public:
  EnvKind(const std::string& name, std::map<std::string, double> parameters,
          const std::string& library = "");
  EnvKind(const std::string& name, ClassEnv env);

  const std::string& name() const { return name_; }
  const Spec& spec() const { return spec_; }
  const std::vector<ActionPart>& parts() const { return parts_; }
  const std::vector<std::string>& statistics() const { return statistics_; }
  i64 mask_size() const { return mask_size_; }
  i64 state_bytes() const { return class_ ? class_->state_bytes : table_->state_bytes; }
  i64 params_bytes() const { return class_ ? 0 : table_->params_bytes; }
  const void* params() const { return class_ ? class_->params.data : params_.data(); }
  bool interpreted() const { return class_ && class_->interpreted; }
  bool ignores_its_mask() const;
  // Whether this is the same C++ env as `other`, with rows of the same size.
  bool fits(const EnvKind& other) const;

  // As in EnvTable.
  void reset(const EnvTile&) const;
  void step(const EnvTile&, const void* actions, const StepResults&) const;
  void observe(const EnvTile&, void* observations) const;
  void mask(const EnvTile&, bool* legal) const;
  void draw(const EnvTile&, u8* pictures) const;
  void to_move(const EnvTile&, i64* agents) const;

 private:
  enum Operation { kReset, kStep, kObserve, kMask, kToMove };

  void check_spec() const;
  void count_choices();
  void call_class(Operation, const EnvTile&, const void* rows, const StepResults& = {}) const;

  std::string name_;
  const EnvTable* table_ = nullptr;
  std::optional<ClassEnv> class_;
  Buffer<u8> params_;
  Spec spec_;
  std::vector<ActionPart> parts_;
  std::vector<std::string> statistics_;
  i64 mask_size_ = 0;
};

}  // namespace runner
