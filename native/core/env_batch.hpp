// Many copies of one env, stepped over a thread pool.
#pragma once

#include <map>

#include "core/env_kind.hpp"
#include "core/pool.hpp"

namespace runner {

// An env has broken its contract. The message names it.
struct EnvError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using Observations = AnyArray<float, u8>;
using Actions = AnyArray<i64, float>;

class EnvBatch {
 public:
  EnvBatch(std::shared_ptr<EnvKind> kind, i64 count, u64 seed, i64 first_index,
           std::shared_ptr<Pool> pool);

  void reset(u64 seed);
  void observe(const Observations& observations);
  void mask(const Array<bool>& legal);
  // Writes which agent of each world acts next, in a turn-based env.
  void to_move(const Array<i64>& agents);
  // The worlds that `skipped` flags do not step, and their rows of the results stay as they are.
  void step(const Actions& actions, const Observations& observations, const Array<float>& rewards,
            const Array<bool>& terminated, const Array<bool>& truncated,
            const Observations& final_observations,
            const std::optional<Array<const bool>>& skipped = {});
  void draw(const Array<u8>& pictures);
  // Gives each world the parameters of `kind` from its next episode on.
  void follow(std::shared_ptr<EnvKind> kind);
  // Sums over the episodes that ended since the last call.
  std::map<std::string, double> take_totals();
  // The envs' whole mutable state: [world, state_bytes], [world, total] and, only after
  // `follow`, the parameters of the running episodes, [world, params_bytes].
  u8* states() const { return states_.data(); }
  double* totals() const { return totals_.data(); }
  u8* episode_params() const { return follows_ ? episode_params_.data() : nullptr; }
  i64 total_count() const { return std::ssize(total_names_); }

  const EnvKind& kind() const { return *kind_; }
  const Spec& spec() const { return kind_->spec(); }
  i64 count() const { return count_; }  // rows, one for each agent
  i64 worlds() const { return count_ / spec().agents; }
  i64 observation_bytes() const {
    return spec().observation_size() * (spec().observation_bytes ? 1 : 4);
  }
  EnvTile tile(i64 first, i64 count) const;
  // Throws where a part of an action has no legal choice.
  void mask_tile(const EnvTile& envs, bool* legal) const;

  // As Pool::split over the rows. Uncompiled Python stays on the caller's thread, for a debugger.
  template <class Body>
  void split(Pool& pool, i64 piece, const Body& body) const {
    if (!kind_->interpreted()) return pool.split(count_, piece, body);
    pool.run(1, [&](i64, int thread) {
      for (i64 first = 0; first < count_; first += piece)
        body(first, smaller(piece, count_ - first), thread);
    });
  }

  bool first_episodes_only = false, resets = true;  // see EnvTile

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
  bool follows_ = false;
  std::vector<std::string> total_names_;
  Buffer<u8> states_, episode_params_;
  Buffer<double> totals_;
};

}  // namespace runner
