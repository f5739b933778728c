#include "kernels/gradient.hpp"

#include <algorithm>
#include <span>

#include "core/prefetch.hpp"

namespace runner {
namespace {

std::span<const Head> heads(const Engine& engine) {
  return {engine.kernels().heads, size_t(engine.kernels().head_count)};
}

}  // namespace

std::map<std::string, HeadNames> head_names(const Engine& engine) {
  std::map<std::string, HeadNames> names;
  for (const Head& head : heads(engine)) {
    names[head.name] = {listed(head.columns), head.required_columns, listed(head.coefficients),
                        listed(head.diagnostics), listed(head.results)};
  }
  return names;
}

Gradient::Gradient(Engine engine, std::shared_ptr<Network> network, const std::string& head,
                   Samples samples, std::vector<std::optional<Array<const float>>> columns,
                   std::vector<Array<const float>> coefficients,
                   std::vector<std::optional<Array<float>>> results, Array<float> latest,
                   Array<float> totals)
    : engine_(std::move(engine)),
      network_(std::move(network)),
      samples_(std::move(samples)),
      count_(samples_.starts.axis(0, 1, "starts")),
      envs_(samples_.states.axis(0, 2, "states")),
      columns_(std::move(columns)),
      coefficients_(std::move(coefficients)),
      results_(std::move(results)),
      latest_(std::move(latest)),
      totals_(std::move(totals)),
      shards_(network_->layers().gradient_blocks()) {
  require(network_->action_space().readout.kind == Readout::odds,
          head + " needs a policy that gives odds");
  for (const Head& candidate : heads(engine_)) {
    if (head == candidate.name) head_ = &candidate;
  }
  require(head_, "there is no loss head named " + head);
  const HeadNames names = head_names(engine_).at(head);
  require(columns_.size() == names.columns.size() && results_.size() == names.results.size() &&
              coefficients_.size() == names.coefficients.size(),
          head + " takes other arguments");
  for (size_t i = 0; i < columns_.size(); ++i) {
    require(columns_[i] || int(i) >= names.required_columns, head + " needs " + names.columns[i]);
    if (columns_[i]) columns_[i]->expect({count_}, names.columns[i]);
  }
  for (size_t i = 0; i < coefficients_.size(); ++i)
    coefficients_[i].expect({}, names.coefficients[i]);
  for (size_t i = 0; i < results_.size(); ++i) {
    if (results_[i]) results_[i]->expect({count_}, names.results[i]);
  }
  totals_.expect(latest_.expect({std::ssize(names.diagnostics)}, "latest").shape, "totals");

  const ActionSpace space = network_->action_space();
  const i64 width = network_->inputs(), outputs = network_->outputs(),
            state = network_->state_size();
  const bool bytes = samples_.observations.index() == 1;
  observations_ =
      static_cast<const u8*>(expect(samples_.observations, bytes, {count_, width}, "observations"));
  row_bytes_ = width * (bytes ? 1 : 4);
  expect(samples_.actions, !space.choices, {count_, space.parts}, "actions");
  if (samples_.masks.shape != Shape{count_, 0}) {
    samples_.masks.expect({count_, space.choices ? outputs - 1 : 0}, "masks");
  }
  samples_.states.expect({envs_, state}, "states");
  require(count_ % envs_ == 0, "every env must have as many samples");
  steps_ = state ? count_ / envs_ : 1;
  most_sequences_ = larger(kTile / steps_, smaller(network_->layers().wanted_sequences(), envs_));

  const i64 rows = steps_ * most_sequences_;
  const Located located{0, std::vector<i64>(size_t(rows)), std::vector<const void*>(size_t(rows))};
  const auto features = [](i64 count) { return Buffer<float>(count * kTile); };
  for (int thread = 0; thread < engine_.pool().threads(); ++thread) {
    workspaces_.push_back({network_->workspace(rows),
                           {located, located},
                           Buffer<bool>(rows),
                           Buffer<float>(most_sequences_ * state),
                           features(outputs),
                           features(space.parts),
                           features(kMostNames),
                           features(kMostNames),
                           features(outputs)});
  }
}

void Gradient::run(const Array<const i64>& rows) {
  const i64 total = rows.axis(0, 1, "rows");
  require(total % steps_ == 0, "the rows must be whole segments");
  // A small minibatch still gets a few shards, for as many threads.
  const i64 least = larger<i64>(kTile / steps_, 1), quarter = divide_up(total / steps_, 4);
  const i64 tile_rows = steps_ * clamped(quarter, least, most_sequences_);
  const i64 shard_rows = round_up(rows_per_shard(total), tile_rows);
  const i64 shards = divide_up(total, shard_rows);
  const std::lock_guard lock(running_);
  shards_.reserve(shards);
  const bool keeps = std::ranges::any_of(results_, [](const auto& r) { return r.has_value(); });
  kept_.resize(keeps ? size_t(total) : 0);
  float coefficients[kMostNames];
  for (size_t i = 0; i < coefficients_.size(); ++i) coefficients[i] = *coefficients_[i].data;
  Minibatch minibatch{rows.data, total, tile_rows, {}};
  minibatch.head.space = network_->action_space();
  minibatch.head.width = network_->outputs();
  minibatch.head.coefficients = coefficients;
  minibatch.head.weight = 1 / float(total);

  network_->pack(engine_.kernels());
  engine_.pool().split(total, shard_rows, [&](i64 first, i64 count, int thread) {
    fit_shard(minibatch, first, count, first / shard_rows, workspaces_[thread]);
  });
  float sums[kMostNames];
  shards_.reduce(engine_, shards, sums);
  for (i64 i = 0; i < totals_.shape[0]; ++i)
    totals_.data[i] += latest_.data[i] = sums[i] / float(total);
  for (size_t i = 0; i < results_.size(); ++i) {
    if (!results_[i]) continue;
    for (const Kept& kept : kept_) results_[i]->data[kept.index] = kept.results[i];
  }
}

void Gradient::locate(const i64* rows, i64 count, Located& located) const {
  const i64 steps = steps_, sequences = count / steps;
  located.count = count;
  for (i64 step = 0, i = 0; step < steps; ++step) {
    for (i64 sequence = 0; sequence < sequences; ++sequence, ++i) {
      const i64 row = located.indices[i] = rows[sequence * steps + step];
      if (row < 0 || row >= count_) {
        throw std::invalid_argument("row " + std::to_string(row) + " is not from 0 to " +
                                    std::to_string(count_ - 1));
      }
      located.observations[i] = observations_ + row * row_bytes_;
    }
  }
}

Tile Gradient::tile_of(const Located& now, const Located& next, Workspace& space) const {
  const i64 size = network_->state_size(), sequences = now.count / steps_;
  if (size > 0) {
    for (i64 i = 0; i < now.count; ++i)
      space.starts.data()[i] = samples_.starts.data[now.indices[i]];
    for (i64 i = 0; i < sequences; ++i) {
      copy_floats(samples_.states.data + now.indices[i] % envs_ * size, size,
                  space.state.data() + i * size);
    }
  }
  return {engine_.kernels(),
          steps_,
          sequences,
          space.starts.data(),
          space.state.data(),
          size,
          {next.observations.data(), next.count, row_bytes_}};
}

// The head's inputs for `head.rows` samples. Those of the `upcoming` samples are asked for.
void Gradient::gather(const i64* indices, const i64* next, i64 upcoming, HeadTile& head,
                      Workspace& space) const {
  // Without segments, large minibatches come in runs of neighbours, which share cache lines.
  const i64 stride = steps_ > 1 ? 1 : 8;
  const auto take = [&](const auto& table, i64 width, float* out) {
    to_columns(table.data, width, head.rows, [=](i64 i) { return indices[i]; }, out);
    for (i64 i = 0; i < upcoming; i += stride) prefetch(table.data + next[i] * width);
    return out;
  };
  std::visit(
      [&](const auto& actions) {
        head.actions = take(actions, head.space.parts, space.actions.data());
      },
      samples_.actions);
  if (const i64 width = samples_.masks.shape[1])
    head.masks = take(samples_.masks, width, space.masks.data());
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (columns_[i]) head.columns[i] = take(*columns_[i], 1, space.columns.data() + i * kTile);
  }
}

void Gradient::fit_shard(const Minibatch& minibatch, i64 first, i64 count, i64 shard,
                         Workspace& space) {
  const Kernels& kernels = engine_.kernels();
  HeadTile head = minibatch.head;
  head.outputs = space.network.outputs.data();
  head.gradients = space.gradients.data();
  head.results = space.results.data();
  head.diagnostics = shards_.diagnostics(shard);
  std::fill_n(head.diagnostics, kMostNames, 0.0f);

  Located *now = &space.located[0], *next = &space.located[1];
  const auto locate_from = [&](i64 at, Located* located) {
    locate(minibatch.rows + at, smaller(minibatch.tile_rows, minibatch.count - at), *located);
  };
  locate_from(first, now);
  for (i64 at = first; at < first + count; at += now->count, std::swap(now, next)) {
    locate_from(at + now->count, next);  // past the shard's end too: this thread may take that
    const Tile tile = tile_of(*now, *next, space);
    network_->forward(tile, now->observations.data(), samples_.observations.index() == 1,
                      space.network);
    for (i64 row = 0; row < now->count; row += kTile) {
      head.rows = smaller(kTile, now->count - row);
      gather(&now->indices[row], &next->indices[row], smaller(kTile, next->count - row), head,
             space);
      network_->read_outputs(kernels, row, head.rows, space.network);
      head_->run(head);
      network_->write_gradients(kernels, head.gradients, row, head.rows, space.network);
      for (i64 i = 0; !kept_.empty() && i < head.rows; ++i) {
        Kept& kept = kept_[at + row + i];
        kept.index = now->indices[row + i];
        for (size_t r = 0; r < results_.size(); ++r) kept.results[r] = head.results[r * kTile + i];
      }
    }
    network_->backward(tile, space.network, shards_.gradients(shard), at == first);
  }
}

}  // namespace runner
