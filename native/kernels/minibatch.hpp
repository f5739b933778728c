// Runs a plan on a minibatch, one tile at a time.
//
// The minibatch is cut into shards by its size alone. Each shard has its own sums, and the shards
// are added in order, so the result has the same bits on any number of threads.
#pragma once

#include "kernels/interpreter.hpp"
#include "kernels/program.hpp"

namespace runner {

// The most shards that a minibatch of this size has.
i64 gradient_shards(i64 rows);

class Batch final : public Step {
 public:
  // A sequence is `steps` rows. A column that is loaded at a sequence's start is read at the index
  // of its first row, modulo the column's length. A row is stored at its place in the minibatch.
  Batch(Engine, std::shared_ptr<Plan>, std::vector<ColumnArray>, i64 steps, i64 all_rows);

  // The rows are whole sequences, one after the other.
  void run_rows(const Array<const i64>& rows);
  // Runs on the rows from 0 to `all_rows`.
  void run() override;
  // Starts a new stream of noise. Where `fixed_draw` is above 0, every draw is that number instead.
  void reseed(u64 seed, float fixed_draw = 0);

 private:
  struct Work {
    const i64* rows;
    i64 sequences, tile, shard;  // the last two count sequences
  };

  void run(const i64* rows, i64 count);
  void run_tile(const Work&, const Plan::Pass&, i64 first, float* sums, int thread) const;
  void fetch_narrow_columns(const i64* indices, i64 count) const;
  void add_shards(const Plan::Pass&, i64 shards) const;

  Interpreter interpreter_;
  i64 steps_, sequence_rows_;  // steps_ is 1 where a scan handles the sequence
  i64 most_sums_ = 0;
  i64 most_index_, most_rows_;  // that the columns allow
  i64 start_rows_ = 0;
  const Column* widest_ = nullptr;
  std::vector<const Column*> narrow_;
  std::vector<i64> all_rows_;
  ForkSafeLock running_;  // guards what follows
  NoiseKey noise_;
  Buffer<float> sums_, kept_;
  i64 sum_floats_ = 0, kept_floats_ = 0;
};

}  // namespace runner
