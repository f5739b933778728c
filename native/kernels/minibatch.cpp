#include "kernels/minibatch.hpp"

#include <cmath>
#include <limits>
#include <numeric>

#include "core/prefetch.hpp"

namespace runner {
namespace {

constexpr i64 kMostShards = 64;
constexpr i64 kFloatsPerPiece = 1024;

// More shards keep more threads busy, and each costs a pass over the gradient. Growing both their
// number and their size as the root of the minibatch keeps that cost near one percent.
i64 rows_per_shard(i64 rows) {
  return round_up(larger(i64(4 * std::sqrt(double(rows))), divide_up(rows, kMostShards)), kTile);
}

i64 row_bytes(const Column& column) {
  return column.width * (column.type == Column::floats ? 4 : column.type == Column::bytes ? 1 : 8);
}

void reserve(Buffer<float>& buffer, i64& size, i64 wanted) {
  if (wanted > size) buffer = Buffer<float>(wanted), size = wanted;
}

}  // namespace

i64 gradient_shards(i64 rows) { return rows < 1 ? 0 : divide_up(rows, rows_per_shard(rows)); }

Batch::Batch(Engine engine, std::shared_ptr<Plan> plan, std::vector<ColumnArray> arrays, i64 steps,
             i64 all_rows)
    : interpreter_(std::move(engine), plan, std::move(arrays)),
      steps_(plan->scanned_steps() ? 1 : steps),
      sequence_rows_(steps),
      most_index_(std::numeric_limits<i64>::max()),
      most_rows_(i64(1) << 32) {
  require(steps >= 1 && steps < i64(1) << 24, "steps is out of range");
  require(!plan->scanned_steps() || plan->scanned_steps() == steps, "the plan scans other steps");
  for (const Plan::Pass& pass : plan->passes())
    most_sums_ = larger(most_sums_, pass.sums + pass.maxima);
  for (size_t i = 0; i < plan->columns().size(); ++i) {
    const Column& column = interpreter_.columns()[i];
    const ColumnUse::Role role = plan->columns()[i].role;
    if (!column.data) continue;
    if (role == ColumnUse::stored) most_rows_ = smaller(most_rows_, column.rows);
    if (role == ColumnUse::loaded_at_start) {
      require(!start_rows_ || start_rows_ == column.rows, "start columns must be equally long");
      require(column.type == Column::floats, "a start column must hold floats");
      start_rows_ = column.rows;
    }
    if (role != ColumnUse::loaded) continue;
    most_index_ = smaller(most_index_, column.rows - 1);
    narrow_.push_back(&column);
  }
  if (!narrow_.empty()) {
    const auto widest =
        std::ranges::max_element(narrow_, {}, [](const Column* c) { return row_bytes(*c); });
    widest_ = *widest;
    narrow_.erase(widest);
  }
  require(all_rows >= 0 && all_rows <= most_rows_, "all_rows is out of range");
  all_rows_.resize(size_t(all_rows));
  std::iota(all_rows_.begin(), all_rows_.end(), 0);
}

void Batch::run_rows(const Array<const i64>& rows) { run(rows.data, rows.axis(0, 1, "rows")); }
void Batch::run() { run(all_rows_.data(), std::ssize(all_rows_)); }

void Batch::reseed(u64 seed, float fixed_draw) {
  const std::lock_guard lock(running_);
  noise_ = {seed, 0, 0, fixed_draw};
}

void Batch::run(const i64* rows, i64 count) {
  if (count < 1 || count % sequence_rows_ || count > most_rows_)
    throw std::invalid_argument("the rows must be whole sequences, which the outputs can hold");
  const Plan& plan = interpreter_.plan();
  Pool& pool = interpreter_.engine().pool();
  Work work{rows, count / steps_, plan.groups * kLineFloats, 0};
  if (plan.scanned_steps()) work.tile -= work.tile % sequence_rows_;
  // A few sequences are already much work, so they still get several tiles, for as many threads.
  if (steps_ > 1)
    work.tile = smaller(work.tile, round_up(divide_up(work.sequences, 4), kLineFloats));
  work.shard = round_up(divide_up(rows_per_shard(count), steps_), work.tile);
  const i64 shards = divide_up(work.sequences, work.shard);

  const std::lock_guard lock(running_);
  reserve(sums_, sum_floats_, shards * most_sums_);
  // What one pass keeps for another is kept for every tile, and anything else for each thread.
  const i64 kept_tiles =
      plan.passes().size() > 1 ? divide_up(work.sequences, work.tile) : pool.threads();
  reserve(kept_, kept_floats_, kept_tiles * steps_ * divide_up(work.tile, kLineFloats) * plan.kept);
  ++noise_.draw;
  interpreter_.run_uniform(plan.before(), noise_);
  for (const Plan::Pass& pass : plan.passes()) {
    pool.split(work.sequences, work.shard, [&](i64 first, i64 size, int thread) {
      float* sums = sums_.data() + first / work.shard * most_sums_;
      std::fill_n(sums, pass.sums, 0.0f);
      std::fill_n(sums + pass.sums, pass.maxima, -INFINITY);
      for (i64 at = first; at < first + size; at += work.tile)
        run_tile(work, pass, at, sums, thread);
    });
    add_shards(pass, shards);
    interpreter_.run_uniform(pass.after, noise_);
  }
}

void Batch::run_tile(const Work& work, const Plan::Pass& pass, i64 first, float* sums,
                     int thread) const {
  const Plan& plan = interpreter_.plan();
  const auto locate = [&](i64 from, i64 step, i64* indices) {
    const i64 count = smaller(work.tile, work.sequences - from);
    for (i64 i = 0; i < count; ++i) {
      const i64 row = indices[i] = work.rows[(from + i) * steps_ + step];
      if (row < 0 || row > most_index_) {
        throw std::invalid_argument("row " + std::to_string(row) + " is not from 0 to " +
                                    std::to_string(most_index_));
      }
    }
    return count;
  };
  i64 indices[kTile], next[kTile];
  Tile tile = interpreter_.tile(smaller(work.tile, work.sequences - first), thread);
  tile.indices = indices, tile.position_step = steps_, tile.sums = sums;
  tile.kept_floats = plan.kept, tile.noise = noise_;
  const i64 step_floats = divide_up(work.tile, kLineFloats) * plan.kept;
  const i64 kept_tile = plan.passes().size() > 1 ? first / work.tile : thread;

  for (const Plan::Sweep& sweep : pass.sweeps) {
    if (!sweep.start.empty()) {
      locate(first, 0, indices);
      for (i64 i = 0; start_rows_ && i < tile.rows; ++i) indices[i] %= start_rows_;
      interpreter_.run(sweep.start, tile);
    }
    for (i64 done = 0; done < steps_; ++done) {
      const i64 step = sweep.backward ? steps_ - 1 - done : done;
      locate(first, step, indices);
      tile.position = first * steps_ + step;
      tile.kept = kept_.data() + (kept_tile * steps_ + step) * step_floats;
      tile.next_rows = {};
      if (widest_ && !sweep.backward) {  // also past the shard's end, which may come next
        const i64 count =
            step + 1 < steps_ ? locate(first, step + 1, next) : locate(first + work.tile, 0, next);
        tile.next_rows = {static_cast<const u8*>(widest_->data), next, count, row_bytes(*widest_)};
        fetch_narrow_columns(next, count);
      }
      interpreter_.run(sweep.body, tile);
    }
  }
}

void Batch::fetch_narrow_columns(const i64* indices, i64 count) const {
  // Without sequences, large minibatches come in runs of neighbours, which share cache lines.
  const i64 stride = sequence_rows_ > 1 ? 1 : 8;
  for (const Column* column : narrow_) {
    for (i64 i = 0; i < count; i += stride)
      prefetch(static_cast<const u8*>(column->data) + indices[i] * row_bytes(*column));
  }
}

void Batch::add_shards(const Plan::Pass& pass, i64 shards) const {
  const Engine& engine = interpreter_.engine();
  float* totals = interpreter_.uniform() + pass.first_sum;
  // One shard is in the caller's cache, and is best left there.
  const i64 piece = shards > 1 ? kFloatsPerPiece : pass.sums + 1;
  engine.pool().split(pass.sums, piece, [&](i64 first, i64 count, int) {
    engine.kernels().sum_rows(sums_.data() + first, shards, most_sums_, count, totals + first);
  });
  for (i64 i = pass.sums; i < pass.sums + pass.maxima; ++i) {
    totals[i] = sums_.data()[i];
    for (i64 shard = 1; shard < shards; ++shard) {
      const float x = sums_.data()[shard * most_sums_ + i];
      if (x > totals[i] || std::isnan(x)) totals[i] = x;
    }
  }
}

}  // namespace runner
