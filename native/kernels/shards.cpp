#include "kernels/shards.hpp"

#include <cmath>

namespace runner {
namespace {

constexpr i64 kMostShards = 64;
constexpr i64 kFloatsPerPiece = 1024;

}  // namespace

// More shards keep more threads busy, and each costs a pass over the gradient. Growing both their
// number and their size as the root of the minibatch keeps that cost near one percent.
i64 rows_per_shard(i64 rows) {
  return round_up(larger(i64(4 * std::sqrt(double(rows))), divide_up(rows, kMostShards)), kTile);
}

i64 gradient_shards(i64 rows) { return rows < 1 ? 0 : divide_up(rows, rows_per_shard(rows)); }

Shards::Shards(const std::vector<GradientBlock>& blocks) : size_(shard_size(blocks)) {
  for (const GradientBlock& block : blocks) {
    const i64 row_floats = padded(block.columns), piece = divide_up(kFloatsPerPiece, row_floats);
    for (i64 row = 0; row < block.rows; row += piece) {
      pieces_.push_back({block.offset + row * row_floats, smaller(piece, block.rows - row),
                         block.columns, block.target + row * block.columns});
    }
  }
}

void Shards::reserve(i64 count) {
  if (count <= capacity_) return;
  memory_ = Buffer<float>(count * stride());
  capacity_ = count;
}

void Shards::reduce(const Engine& engine, i64 count, float* sums) const {
  const Kernels& kernels = engine.kernels();
  // One shard is in the caller's cache, and is best left there.
  const i64 pieces = std::ssize(pieces_);
  engine.pool().split(pieces, count > 1 ? 1 : pieces + 1, [&](i64 first, i64 size, int) {
    for (const GradientBlock* piece = &pieces_[first]; size-- > 0; ++piece) {
      for (i64 row = 0; row < piece->rows; ++row) {
        kernels.sum_rows(memory_.data() + piece->offset + row * padded(piece->columns), count,
                         stride(), piece->columns, piece->target + row * piece->columns);
      }
    }
  });
  kernels.sum_rows(diagnostics(0), count, stride(), kMostNames, sums);
}

}  // namespace runner
