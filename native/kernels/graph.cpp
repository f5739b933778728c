#include "kernels/graph.hpp"

#include <span>

namespace runner {
namespace {

std::span<const Function> functions(const Engine& engine) {
  return {engine.kernels().functions, size_t(engine.kernels().function_count)};
}

i64 features_in(Width width, const std::optional<Choosing>& choosing) {
  if (width == Width::one || width == Width::two) return width == Width::one ? 1 : 2;
  if (width == Width::outputs) return choosing.value().outputs();
  return width == Width::parts ? choosing.value().space().parts
                               : choosing.value().space().all_choices;
}

}  // namespace

std::map<std::string, FunctionNames> function_names(const Engine& engine) {
  std::map<std::string, FunctionNames> names;
  for (const Function& f : functions(engine))
    names[f.name] = {listed(f.inputs), listed(f.results), listed(f.settings),
                     listed(f.diagnostics)};
  return names;
}

Graph::Graph(Engine engine, i64 rows, const std::vector<Node>& nodes,
             std::map<i64, Array<float>> kept, Array<float> totals)
    : engine_(std::move(engine)), rows_(rows), kept_(std::move(kept)), totals_(std::move(totals)) {
  require(rows >= 1 && !nodes.empty(), "a graph must have rows and nodes");
  for (const Node& node : nodes) {
    nodes_.push_back(std::visit([&](const auto& typed) { return plan(typed); }, node));
    const Head* head = std::get_if<Head>(&nodes_.back());
    const bool loss = head && head->twin->diagnostics[0];
    require(loss == (nodes_.size() == nodes.size()), "the last node must be the only loss");
    if (loss) totals_.expect({std::ssize(listed(head->twin->diagnostics))}, "totals");
  }
  for (const auto& [number, array] : kept_) {
    require(value(number).width == 1, "only a value of one feature can be kept");
    array.expect({rows}, "a kept value");
  }
  shards_ = Shards(blocks_);
  shards_.reserve(gradient_shards(rows));
  for (int thread = 0; thread < engine_.pool().threads(); ++thread)
    workspaces_.push_back(workspace());
}

i64 Graph::add_value(i64 width, bool differentiated) {
  values_.push_back({width, floats_, differentiated});
  floats_ += (width + 1) * kTile;  // a policy's value comes after its outputs
  return std::ssize(values_) - 1;
}

const Graph::Value& Graph::value(i64 number) const {
  require(number >= 0 && number < std::ssize(values_), "a node may take only earlier values");
  return values_[size_t(number)];
}

Graph::Planned Graph::plan(const Given& given) {
  const Shape shape = std::visit([](const auto& rows) { return rows.shape; }, given.rows);
  require(shape.size() == 2 && shape[0] == rows_, "what is given must be [sample, feature]");
  return Input{given, add_value(shape[1], false)};
}

Graph::Planned Graph::plan(const Forward& forward) {
  Network& network = *forward.network;
  require(network.state_size() == 0, "a graph takes no recurrent network");
  forward.observations.expect({rows_, network.features()}, "observations");
  require(network.inputs() - network.features() == (forward.more ? value(*forward.more).width : 0),
          "a network must get all of its further inputs");
  if (std::ranges::count(networks_, &network) == 0) networks_.push_back(&network);

  Pass pass{forward, 0, -1, true};
  pass.learns &= pass.differentiated;
  pass.differentiated &= pass.learns || (pass.more && value(*pass.more).differentiated);
  for (Planned& node : nodes_) {
    Pass* earlier = std::get_if<Pass>(&node);
    if (!pass.learns || !earlier || !earlier->learns || earlier->network != pass.network) continue;
    pass.shard_offset = earlier->shard_offset;
    earlier->opens = false;
  }
  if (pass.learns && pass.shard_offset < 0) {
    pass.shard_offset = shard_size(blocks_);
    append(blocks_, network.layers().gradient_blocks());
  }
  const bool policy = network.action_space().readout.kind != Readout::none;
  pass.value = add_value(network.outputs() - policy, pass.differentiated);
  return pass;
}

Graph::Planned Graph::plan(const Call& call) {
  const auto all = functions(engine_);
  const auto twin =
      std::ranges::find_if(all, [&](const Function& f) { return call.function == f.name; });
  require(twin != all.end(), "there is no head named " + call.function);
  require(
      call.inputs.size() == listed(twin->inputs).size() &&
          call.settings.size() == listed(twin->settings).size() &&
          twin->readout == (call.choosing ? call.choosing->space().readout.kind : Readout::none),
      call.function + " takes other arguments");
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const i64 width = value(call.inputs[i]).width;
    require(width == features_in(twin->input_widths[i], call.choosing) ||
                (width == 0 && twin->input_widths[i] == Width::mask),
            call.function + " takes " + twin->inputs[i] + " of another width");
  }
  const Head head{call, &*twin, std::ssize(values_)};
  for (size_t i = 0; i < listed(twin->results).size(); ++i)
    add_value(features_in(twin->result_widths[i], call.choosing), call.differentiated);
  return head;
}

Graph::Workspace Graph::workspace() const {
  i64 inputs = 0, shard = 0;
  for (const Network* network : networks_) {
    inputs = larger(inputs, padded(network->inputs()));
    shard = larger(shard, shard_size(network->layers().gradient_blocks()));
  }
  Workspace space{Buffer<float>(floats_),        Buffer<float>(floats_),
                  Buffer<float>(kTile * inputs), Buffer<float>(kTile * inputs),
                  Buffer<float>(shard),          {}};
  for (const Planned& node : nodes_) {
    space.networks.emplace_back();
    if (const Pass* pass = std::get_if<Pass>(&node))
      space.networks.back().emplace(pass->network->workspace(kTile));
  }
  return space;
}

void Graph::run() {
  const i64 shard_rows = rows_per_shard(rows_), shards = divide_up(rows_, shard_rows);
  const i64 networks = std::ssize(networks_);
  engine_.pool().split(networks, shards > 1 ? 1 : networks + 1, [&](i64 first, i64 count, int) {
    for (i64 i = first; i < first + count; ++i) networks_[size_t(i)]->pack(engine_.kernels());
  });
  engine_.pool().split(rows_, shard_rows, [&](i64 first, i64 count, int thread) {
    const i64 shard = first / shard_rows;
    zero_floats(shards_.diagnostics(shard), kMostNames);
    for (i64 i = 0; i < count; i += kTile)
      fit({first + i, smaller(kTile, count - i), shard, i == 0, workspaces_[thread], 0});
  });
  float sums[kMostNames];
  shards_.reduce(engine_, shards, sums);
  for (i64 i = 0; i < totals_.shape[0]; ++i) totals_.data[i] += sums[i] / float(rows_);
}

void Graph::fit(Piece piece) const {
  for (const Value& each : values_) {
    if (each.differentiated)
      zero_floats(piece.space.gradients.data() + each.offset, each.width * kTile);
  }
  for (; piece.node < nodes_.size(); ++piece.node)
    std::visit([&](const auto& node) { forward(node, piece); }, nodes_[piece.node]);
  while (piece.node-- > 0)
    std::visit([&](const auto& node) { backward(node, piece); }, nodes_[piece.node]);
  for (const auto& [number, array] : kept_)
    copy_floats(piece.space.values.data() + values_[number].offset, piece.rows,
                array.data + piece.first);
}

void Graph::forward(const Input& input, const Piece& piece) const {
  const Value& out = values_[input.value];
  std::visit(
      [&](const auto& rows) {
        to_columns(
            rows.data + piece.first * out.width, out.width, piece.rows, [](i64 i) { return i; },
            piece.space.values.data() + out.offset);
      },
      input.rows);
}

void Graph::forward(const Pass& pass, const Piece& piece) const {
  const Network& network = *pass.network;
  Network::Workspace& own = *piece.space.networks[piece.node];
  float* values = piece.space.values.data();
  const void* rows[kTile];
  for (i64 i = 0; i < piece.rows; ++i)
    rows[i] = pass.observations.data + (piece.first + i) * network.features();
  network.forward({engine_.kernels(), 1, piece.rows}, rows, false, own,
                  pass.more ? values + values_[*pass.more].offset : nullptr);
  engine_.kernels().transpose(network.layers().output(own.layers), padded(network.outputs()),
                              piece.rows, network.outputs(), values + values_[pass.value].offset,
                              kTile);
}

void Graph::backward(const Pass& pass, const Piece& piece) const {
  if (!pass.differentiated) return;
  const Kernels& kernels = engine_.kernels();
  const Network& network = *pass.network;
  Workspace& space = piece.space;
  Network::Workspace& own = *space.networks[piece.node];
  const bool onward = pass.more && values_[*pass.more].differentiated;
  Tile tile{kernels, 1, piece.rows};
  tile.frozen = !pass.learns;
  network.write_gradients(kernels, space.gradients.data() + values_[pass.value].offset, 0,
                          piece.rows, own);
  network.backward(
      tile, own,
      pass.learns ? shards_.gradients(piece.shard) + pass.shard_offset : space.unwanted.data(),
      tile.frozen || (piece.opens && pass.opens), onward ? space.by_inputs.data() : nullptr);
  if (!onward) return;
  const Value& more = values_[*pass.more];
  float* by_more = space.gradients.data() + more.offset;
  kernels.transpose(space.by_inputs.data() + network.features(), padded(network.inputs()),
                    piece.rows, more.width, space.by_more.data(), kTile);
  kernels.combine(by_more, 1, space.by_more.data(), 1, more.width * kTile, by_more);
}

void Graph::backward(const Head& head, const Piece& piece) const {
  if (head.differentiated && head.twin->backward) head.twin->backward(tile_of(head, piece));
}

CallTile Graph::tile_of(const Head& head, const Piece& piece) const {
  float *values = piece.space.values.data(), *gradients = piece.space.gradients.data();
  CallTile tile{};
  tile.rows = piece.rows;
  if (head.choosing) tile.space = head.choosing->space();
  for (size_t i = 0; i < head.inputs.size(); ++i) {
    const Value& in = values_[head.inputs[i]];
    if (in.width) tile.inputs[i] = values + in.offset;
    if (in.differentiated) tile.by_inputs[i] = gradients + in.offset;
  }
  for (int i = 0; i < kMostResults && head.twin->results[i]; ++i) {
    const i64 offset = values_[head.first_value + i].offset;
    tile.results[i] = values + offset;
    tile.by_results[i] = gradients + offset;
  }
  tile.settings = head.settings.data();
  tile.weight = 1 / float(rows_);
  tile.diagnostics = shards_.diagnostics(piece.shard);
  return tile;
}

}  // namespace runner
