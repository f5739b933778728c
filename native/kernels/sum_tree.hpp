// The twin of runner/replay/tree.py, which gives the layout. A node's children fill one cache line,
// so a million leaves are five lines from the root.
#pragma once

#include "core/array.hpp"
#include "core/prefetch.hpp"
#include "core/ring.hpp"

namespace runner {

class SumTree {
 public:
  SumTree(const Array<float>& nodes, i64 leaves) : nodes_(nodes) {
    i64 size = 0;
    for (i64 count = leaves;; count = divide_up(count, kFan)) {
      starts_.push_back(size);
      size += round_up(count, kFan);
      if (count == 1 && starts_.size() > 1) break;
    }
    nodes_.expect({size}, "tree");
  }

  float* leaves() const { return nodes_.data; }
  float total() const { return nodes_.data[starts_.back()]; }

  // After these leaves have changed. Each sum is taken afresh, so no error builds up.
  void refresh(const i64* changed, i64 count) const {
    for (size_t level = 1; level < starts_.size(); ++level) {
      for (i64 i = 0, before = -1; i < count; ++i) {
        const i64 parent = changed[i] >> (4 * level);
        if (parent == before) continue;
        nodes_.data[starts_[level] + parent] =
            sum_of_children(nodes_.data + starts_[level - 1] + parent * kFan);
        before = parent;
      }
    }
  }

  // The leaf at each mass, which is used up. All go down together, a level at a time, so that their
  // cache misses overlap.
  void find(float* masses, i64 count, i64* found) const {
    for (i64 i = 0; i < count; ++i) found[i] = 0;
    for (size_t level = starts_.size() - 1; level-- > 0;) {
      const float* row = nodes_.data + starts_[level];
      const i64 last = level ? (starts_[level] - starts_[level - 1]) / kFan - 1 : starts_[1] - 1;
      for (i64 i = 0; i < count; ++i) {
        found[i] = smaller(found[i] * kFan + child_at(row + found[i] * kFan, masses[i]), last);
        if (level) prefetch(nodes_.data + starts_[level - 1] + found[i] * kFan);
      }
    }
  }

 private:
  Array<float> nodes_;
  Shape starts_;  // of each level, from the leaves to the root
};

}  // namespace runner
