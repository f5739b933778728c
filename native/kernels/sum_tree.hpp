// The sum tree of prioritised replay; runner/replay/sum_tree.py gives the layout. A node's children
// fill one cache line, so a million leaves are five lines from the root.
#pragma once

#include "core/array.hpp"
#include "core/prefetch.hpp"
#include "core/ring.hpp"

namespace runner {

class SumTree {
 public:
  SumTree(const Array<float>& nodes, i64 leaves) : nodes_(nodes) {
    i64 size = 0;
    for (i64 count = leaves;; count = divide_up(count, kFanOut)) {
      starts_.push_back(size);
      size += round_up(count, kFanOut);
      if (count == 1 && starts_.size() > 1) break;
    }
    nodes_.expect({size}, "tree");
  }

  float* leaves() const { return nodes_.data; }
  float total() const { return nodes_.data[starts_.back()]; }

  // Recomputes the sums above the changed leaves from their children, so no error builds up.
  void refresh(const i64* changed, i64 count) const {
    for (size_t level = 1; level < starts_.size(); ++level) {
      for (i64 i = 0, before = -1; i < count; ++i) {
        const i64 parent = changed[i] >> (4 * level);
        if (parent == before) continue;
        nodes_.data[starts_[level] + parent] =
            sum_of_children(nodes_.data + starts_[level - 1] + parent * kFanOut);
        before = parent;
      }
    }
  }

  // Finds the leaf that each mass falls in, and overwrites the masses. All searches descend
  // together, one level at a time, so that their cache misses overlap.
  void find(float* masses, i64 count, i64* found) const {
    for (i64 i = 0; i < count; ++i) found[i] = 0;
    for (size_t level = starts_.size() - 1; level-- > 0;) {
      const float* row = nodes_.data + starts_[level];
      const i64 last = level ? (starts_[level] - starts_[level - 1]) / kFanOut - 1 : starts_[1] - 1;
      for (i64 i = 0; i < count; ++i) {
        found[i] =
            smaller(found[i] * kFanOut + child_at(row + found[i] * kFanOut, masses[i]), last);
        if (level) prefetch(nodes_.data + starts_[level - 1] + found[i] * kFanOut);
      }
    }
  }

 private:
  Array<float> nodes_;
  Shape starts_;  // of each level, from the leaves to the root
};

}  // namespace runner
