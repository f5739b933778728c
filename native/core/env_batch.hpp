// Many copies of one env, stepped over a thread pool.
#pragma once

#include <map>

#include "core/array.hpp"
#include "core/env_table.hpp"
#include "core/pool.hpp"

namespace runner {

// One entry for each header in envs/, by its file name. The build writes this function.
const std::map<std::string, const EnvTable*>& env_tables();

std::vector<Parameter> env_parameters(const std::string& name);

// An env with its parameters set.
class EnvKind {
 public:
  EnvKind(const std::string& name, std::map<std::string, double> parameters);

  const EnvTable& table() const { return *table_; }
  const void* params() const { return params_.data(); }
  const Spec& spec() const { return spec_; }

 private:
  const EnvTable* table_;
  Buffer<u8> params_;
  Spec spec_;
};

class EnvBatch {
 public:
  EnvBatch(std::shared_ptr<EnvKind> kind, i64 count, u64 seed, i64 first_index,
           std::shared_ptr<Pool> pool);

  void reset(u64 seed);
  void observe(const Array<float>& observations);
  void step(const Array<const i64>& actions, const Array<float>& observations,
            const Array<float>& rewards, const Array<bool>& terminated,
            const Array<bool>& truncated, const Array<float>& final_observations);
  void draw(const Array<u8>& pictures);
  // Sums over the episodes that ended since the last call.
  std::map<std::string, double> take_totals();

  const EnvTable& table() const { return kind_->table(); }
  const Spec& spec() const { return kind_->spec(); }
  i64 count() const { return count_; }
  EnvTile tile(i64 first, i64 count) const;

 private:
  template <class Body>
  void each_tile(const Body& body);

  std::shared_ptr<EnvKind> kind_;
  std::shared_ptr<Pool> pool_;
  i64 count_, first_index_;
  u64 seed_ = 0;
  std::vector<const char*> total_names_;
  Buffer<u8> states_;
  Buffer<double> totals_;
};

}  // namespace runner
