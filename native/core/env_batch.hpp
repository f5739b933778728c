// Many copies of one env, stepped over a thread pool.
#pragma once

#include <map>

#include "core/array.hpp"
#include "core/env_library.hpp"
#include "core/pool.hpp"

namespace runner {

// `library` is as for find_env.
std::vector<Parameter> env_parameters(const std::string& name, const std::string& library = "");

// An env has broken its contract. The message names it.
struct EnvError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using Observations = AnyArray<float, u8>;
using Actions = AnyArray<i64, float>;

// An env with its parameters set.
class EnvKind {
 public:
  EnvKind(const std::string& name, std::map<std::string, double> parameters,
          const std::string& library = "");

  const EnvTable& table() const { return *table_; }
  const void* params() const { return params_.data(); }
  const Spec& spec() const { return spec_; }
  const std::string& name() const { return name_; }

 private:
  std::string name_;
  const EnvTable* table_;
  Buffer<u8> params_;
  Spec spec_;
};

class EnvBatch {
 public:
  EnvBatch(std::shared_ptr<EnvKind> kind, i64 count, u64 seed, i64 first_index,
           std::shared_ptr<Pool> pool);

  void reset(u64 seed);
  void observe(const Observations& observations);
  void mask(const Array<bool>& legal);
  void step(const Actions& actions, const Observations& observations, const Array<float>& rewards,
            const Array<bool>& terminated, const Array<bool>& truncated,
            const Observations& final_observations);
  void draw(const Array<u8>& pictures);
  // Sums over the episodes that ended since the last call.
  std::map<std::string, double> take_totals();
  // The envs' whole mutable state: [world, state_bytes] and [world, total].
  u8* states() const { return states_.data(); }
  double* totals() const { return totals_.data(); }
  i64 total_count() const { return std::ssize(total_names_); }

  const EnvTable& table() const { return kind_->table(); }
  const Spec& spec() const { return kind_->spec(); }
  i64 count() const { return count_; }  // rows, one for each agent
  i64 worlds() const { return count_ / spec().agents; }
  i64 observation_bytes() const {
    return spec().observation_size() * (spec().observation_bytes ? 1 : 4);
  }
  EnvTile tile(i64 first, i64 count) const;
  // Throws where a part of an action has no legal choice.
  void mask_tile(const EnvTile& envs, bool* legal) const;

 private:
  template <class Body>
  void each_tile(const Body& body);
  u8* rows_of(const Observations&, const std::string& name) const;
  template <class T>
  std::vector<T> checked(const Actions& actions) const;

  std::shared_ptr<EnvKind> kind_;
  std::shared_ptr<Pool> pool_;
  i64 count_, first_index_;
  u64 seed_ = 0;
  std::vector<const char*> total_names_;
  Buffer<u8> states_;
  Buffer<double> totals_;
};

}  // namespace runner
