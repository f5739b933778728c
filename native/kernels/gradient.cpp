#include "kernels/gradient.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/prefetch.hpp"

namespace runner {
namespace {

constexpr i64 kMostShards = 64;
constexpr i64 kFloatsPerPiece = 1024;

std::vector<std::string> listed(const char* const (&names)[kMostNames]) {
  return {names, std::find(names, names + kMostNames, nullptr)};
}

std::span<const Head> heads(const Engine& engine) {
  return {engine.kernels().heads, size_t(engine.kernels().head_count)};
}

// More shards keep more threads busy, and each costs a pass over the gradient. Growing both their
// number and their size as the root of the minibatch keeps that cost near one percent.
i64 rows_per_shard(i64 rows) {
  return round_up(larger(i64(4 * std::sqrt(double(rows))), divide_up(rows, kMostShards)), kTile);
}

}  // namespace

std::map<std::string, HeadNames> head_names(const Engine& engine) {
  std::map<std::string, HeadNames> names;
  for (const Head& head : heads(engine)) {
    names[head.name] = {listed(head.columns), listed(head.coefficients), listed(head.diagnostics)};
  }
  return names;
}

i64 gradient_shards(i64 rows) { return rows < 1 ? 0 : divide_up(rows, rows_per_shard(rows)); }

Gradient::Gradient(Engine engine, std::shared_ptr<Network> network, const std::string& head,
                   Array<const float> inputs, std::vector<Column> columns,
                   std::vector<Array<const float>> coefficients, Array<float> totals)
    : engine_(std::move(engine)),
      network_(std::move(network)),
      inputs_(std::move(inputs)),
      samples_(inputs_.axis(0, 2, "inputs")),
      columns_(std::move(columns)),
      coefficients_(std::move(coefficients)),
      totals_(std::move(totals)) {
  for (const Head& candidate : heads(engine_)) {
    if (head == candidate.name) head_ = &candidate;
  }
  require(head_, "there is no loss head named " + head);
  const HeadNames names = head_names(engine_).at(head);
  require(columns_.size() == names.columns.size(), head + " takes other columns");
  require(coefficients_.size() == names.coefficients.size(), head + " takes other coefficients");
  require(network_->outputs() >= 2, head + " needs a network with two outputs or more");
  inputs_.expect({samples_, network_->inputs()}, "inputs");
  for (size_t i = 0; i < columns_.size(); ++i) {
    std::visit([&](const auto& column) { column.expect({samples_}, names.columns[i]); },
               columns_[i]);
  }
  for (size_t i = 0; i < coefficients_.size(); ++i) {
    coefficients_[i].expect({}, names.coefficients[i]);
  }
  totals_.expect({std::ssize(names.diagnostics)}, "totals");

  for (int thread = 0; thread < engine_.pool().threads(); ++thread) {
    workspaces_.push_back({network_->workspace(), Buffer<float>(kMostNames * kTile)});
  }
  for (const GradientBlock& block : network_->gradient_blocks()) {
    const i64 stride = padded(block.columns), rows = divide_up(kFloatsPerPiece, stride);
    for (i64 row = 0; row < block.rows; row += rows) {
      pieces_.push_back({block.offset + row * stride, smaller(rows, block.rows - row),
                         block.columns, block.target + row * block.columns});
    }
  }
}

void Gradient::run(const Array<const i64>& rows) {
  const i64 total = rows.axis(0, 1, "rows");
  const i64 shards = gradient_shards(total), shard_rows = rows_per_shard(total);
  const std::lock_guard lock(running_);
  if (shards > shard_capacity_) {
    shards_ = Buffer<float>(shards * shard_stride());
    shard_capacity_ = shards;
  }
  float coefficients[kMostNames];
  for (size_t i = 0; i < coefficients_.size(); ++i) coefficients[i] = *coefficients_[i].data;
  HeadTile head{};
  head.width = network_->outputs();
  head.coefficients = coefficients;
  head.weight = 1 / float(total);

  network_->pack(engine_);
  engine_.pool().split(total, shard_rows, [&](i64 first, i64 count, int thread) {
    fit_shard(rows.data + first, count, total - first, head,
              shards_.data() + first / shard_rows * shard_stride(), workspaces_[thread]);
  });
  reduce(shards, total);
}

void Gradient::locate(const i64* rows, i64 count, i64* checked, const float** inputs) const {
  const i64 width = network_->inputs();
  for (i64 i = 0; i < count; ++i) {
    const i64 row = checked[i] = rows[i];
    if (row < 0 || row >= samples_) {
      throw std::invalid_argument("row " + std::to_string(row) + " is not from 0 to " +
                                  std::to_string(samples_ - 1));
    }
    inputs[i] = inputs_.data + row * width;
  }
}

void Gradient::fit_shard(const i64* rows, i64 count, i64 known, HeadTile head, float* shard,
                         Workspace& space) const {
  const Kernels& kernels = engine_.kernels();
  head.outputs = space.network.outputs.data();
  head.gradients = space.network.output_gradients.data();
  head.columns = space.columns.data();
  head.diagnostics = shard + network_->shard_size();
  std::fill_n(head.diagnostics, kMostNames, 0.0f);

  // Two sets, so that the next tile's rows can be fetched while this one is computed.
  i64 indices[2][kTile];
  const float* inputs[2][kTile];
  locate(rows, smaller(kTile, count), indices[0], inputs[0]);
  for (i64 first = 0, now = 0; first < count; first += kTile, now ^= 1) {
    head.rows = smaller(kTile, count - first);
    const i64 upcoming = smaller(kTile, known - first - head.rows);
    locate(rows + first + head.rows, upcoming, indices[now ^ 1], inputs[now ^ 1]);
    float* out = space.columns.data();
    for (const Column& column : columns_) {
      std::visit(
          [&](const auto& values) {
            for (i64 i = 0; i < head.rows; ++i) out[i] = float(values.data[indices[now][i]]);
            // Large minibatches come in runs of neighbours, which share cache lines.
            for (i64 i = 0; i < upcoming; i += 8) prefetch(values.data + indices[now ^ 1][i]);
          },
          column);
      out += kTile;
    }
    network_->forward(kernels, inputs[now], head.rows, space.network,
                      {inputs[now ^ 1], upcoming, network_->inputs()});
    head_->run(head);
    network_->backward(kernels, head.rows, space.network, shard, first == 0);
  }
}

void Gradient::reduce(i64 shards, i64 rows) {
  const Kernels& kernels = engine_.kernels();
  engine_.pool().run(std::ssize(pieces_), [&](i64 task, int) {
    const GradientBlock& piece = pieces_[task];
    for (i64 row = 0; row < piece.rows; ++row) {
      kernels.sum_rows(shards_.data() + piece.offset + row * padded(piece.columns), shards,
                       shard_stride(), piece.columns, piece.target + row * piece.columns);
    }
  });
  float sums[kMostNames];
  kernels.sum_rows(shards_.data() + network_->shard_size(), shards, shard_stride(), kMostNames,
                   sums);
  for (i64 i = 0; i < totals_.shape[0]; ++i) totals_.data[i] += sums[i] / float(rows);
}

}  // namespace runner
