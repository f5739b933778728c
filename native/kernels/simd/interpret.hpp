// The loop over a plan's instructions, for one tile. Each instruction has its own function, so that
// a short one does not pay for the registers and the stack of a long one.
#pragma once

#include "kernels/simd/columns.hpp"
#include "kernels/simd/products.hpp"
#include "kernels/simd/random.hpp"
#include "kernels/simd/scan.hpp"

namespace runner {
namespace {

void run_by_group(const Instruction* first, const Tile& tile) {
  Tile group = tile;
  group.rows = kLineFloats;
  for (i64 row = 0; row < tile.rows; row += kLineFloats, group.slots += tile.group_floats) {
    for (const Instruction* op = first; op < first + first->by_group; ++op)
      op->kind == Kind::map ? map(*op, group) : reduce(*op, group);
  }
}

int interpret(const Instruction* op, i64 count, Tile& tile) {
  for (; count > 0; --count, ++op) {
    if (const i64 stretch = op->by_group) {
      run_by_group(op, tile);
      count -= stretch - 1, op += stretch - 1;
      continue;
    }
    switch (op->kind) {
      case Kind::map:
        map(*op, tile);
        break;
      case Kind::reduce:
      case Kind::total:
        reduce(*op, tile);
        break;
      case Kind::product:
        product(*op, tile);
        break;
      case Kind::outer:
        outer(*op, tile);
        break;
      case Kind::scatter:
        scatter(*op, tile);
        break;
      case Kind::scan:
        scan(*op, tile);
        break;
      case Kind::noise:
        noise(*op, tile);
        break;
      case Kind::require:
        if (!holds(*op, tile)) return op->number;
        break;
      case Kind::load:
        load_column(*op, tile);
        break;
      case Kind::store:
        store_column(*op, tile);
        break;
      case Kind::save:
      case Kind::restore:
        save_or_restore(*op, tile);
        break;
      case Kind::gather:  // these three need no vectors, and kernels/interpreter.cpp runs them
      case Kind::read:
      case Kind::write:
        break;
    }
  }
  return -1;
}

}  // namespace
}  // namespace runner
