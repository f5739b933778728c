#include "kernels/replay.hpp"

#include <bit>
#include <cmath>

namespace runner {
namespace {

constexpr i64 kCopiedPerTask = 16384;
constexpr i64 kMostPrefetchedBytes = 512;  // of a row; the hardware prefetches the rest
constexpr i64 kAhead = 16;                 // samples whose memory is prefetched before it is read

// These round to the nearest value, and ties to even, as torch does.
void narrow(float value, float& out) { out = value; }
void narrow(float value, u8& out) {
  out = value > 0 ? u8(nearest_whole(smaller(value, 255.0f))) : 0;
}
void narrow(float value, short& out) {
  const u32 bits = std::bit_cast<u32>(value);
  out = std::isnan(value) ? short(0x7FC0) : short((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

template <class From, class To>
void convert(const From* from, i64 count, To* to) {
  if constexpr (std::is_same_v<From, To>) {
    std::copy_n(from, count, to);
  } else {
    for (i64 i = 0; i < count; ++i) narrow(widened(from[i]), to[i]);
  }
}

const Shape& shape_of(const auto& any) {
  return std::visit([](const auto& array) -> const Shape& { return array.shape; }, any);
}

i64 width_of(const auto& any, i64 rows, const std::string& name) {
  const Shape& shape = shape_of(any);
  require(shape.size() == 2 && shape[0] == rows, name + " must have a row for each transition");
  return shape[1];
}

}  // namespace

Replay::Replay(std::shared_ptr<Pool> pool, ReplayStorage storage, ReplaySettings settings)
    : pool_(std::move(pool)),
      storage_(std::move(storage)),
      settings_(settings),
      capacity_(storage_.rewards.axis(0, 1, "rewards")),
      envs_(storage_.playing.axis(0, 1, "playing")),
      features_(width_of(storage_.observations, capacity_, "observations")),
      parts_(width_of(storage_.actions, capacity_, "actions")),
      choices_(width_of(AnyArray<bool>(storage_.next_masks), capacity_, "next_masks")),
      tree_(storage_.tree, capacity_) {
  const ReplayStorage& s = storage_;
  require(s.next_observations.index() == s.observations.index() &&
              shape_of(s.next_observations) == shape_of(s.observations),
          "next_observations must be like observations");
  s.terminated.expect({capacity_}, "terminated");
  s.ended.expect({capacity_}, "ended");
  s.episodes.expect({capacity_}, "episodes");
  s.largest.expect({}, "largest");
  s.beta.expect({}, "beta");
  s.inserted.expect({}, "inserted");
  s.rejected.expect({}, "rejected");
  s.key.expect({3}, "key");
  require(capacity_ % envs_ == 0, "the capacity must be whole times");
  require(settings.n_step >= 1, "n_step must be 1 or more");
  if (const std::optional<Goal>& goal = settings.goal) {
    require(goal->size >= 1 && smaller(goal->achieved_at, goal->desired_at) >= 0 &&
                larger(goal->achieved_at, goal->desired_at) <= features_ - goal->size,
            "the goals must lie inside the observation");
  }
}

void Replay::insert(const NewRows& observations, const AnyArray<const i64, const float>& actions,
                    const Array<const float>& rewards, const NewRows& next_observations,
                    const Array<const bool>& terminated, const Array<const bool>& truncated,
                    const std::optional<Array<const bool>>& next_masks,
                    const std::optional<Array<const bool>>& idle) {
  const ReplayStorage& s = storage_;
  const i64 count = rewards.axis(0, 1, "rewards");
  require(count % envs_ == 0, "the rows must be whole times");
  const Shape rows{count, features_};
  require(shape_of(observations) == rows && shape_of(next_observations) == rows,
          "observations must have shape " + to_string(rows));
  expect(actions, s.actions.index(), {count, parts_}, "actions");
  terminated.expect({count}, "terminated");
  truncated.expect({count}, "truncated");
  require(next_masks.has_value() == (choices_ > 0), "masks come with every insert, or with none");
  if (next_masks) next_masks->expect({count, choices_}, "next_masks");
  if (idle) idle->expect({count}, "idle");

  const i64 skipped = larger<i64>(count - capacity_, 0), kept = count - skipped;
  const i64 start = (head() + skipped) % capacity_, before_wrap = smaller(kept, capacity_ - start);
  const auto store = [&](const auto& from, const auto& to, i64 width) {
    convert(from.data + skipped * width, before_wrap * width, to.data + start * width);
    convert(from.data + (skipped + before_wrap) * width, (kept - before_wrap) * width, to.data);
  };
  const auto store_rows = [&](const auto& from, const auto& to) { store(from, to, features_); };
  std::visit(store_rows, observations, s.observations);
  std::visit(store_rows, next_observations, s.next_observations);
  actions.index() ? store(std::get<1>(actions), std::get<1>(s.actions), parts_)
                  : store(std::get<0>(actions), std::get<0>(s.actions), parts_);
  store(rewards, s.rewards, 1);
  store(terminated, s.terminated, 1);
  if (next_masks) store(*next_masks, s.next_masks, choices_);

  std::vector<i64> changed;
  changed.reserve(size_t(kept));
  for (i64 row = 0, at = start, env = 0; row < count; ++row, env = env + 1 == envs_ ? 0 : env + 1) {
    const bool ended = terminated.data[row] || truncated.data[row];
    if (row >= skipped) {
      s.ended.data[at] = ended;
      s.episodes.data[at] = s.playing.data[env];
      tree_.leaves()[at] = idle && idle->data[row] ? 0 : *s.largest.data;
      changed.push_back(at);
      at = at + 1 == capacity_ ? 0 : at + 1;
    }
    if (ended) s.playing.data[env] = i64(u64(s.playing.data[env]) + u64(envs_));
  }
  tree_.refresh(changed.data(), kept);
  *s.inserted.data = i64(u64(*s.inserted.data) + u64(count));
}

void Replay::draw(Draws& draws, float* weights) const {
  const i64 count = std::ssize(draws.indices), last = larger<i64>(filled() - 1, 0);
  const Stream stream(storage_.key.data);
  const float stratum = tree_.total() / float(count);
  for (i64 i = 0; i < count; ++i) {
    const RandomBlock block = stream.at(u32(i));
    draws.masses[i] = (float(i) + unit_float(block.word[0])) * stratum;
    draws.hindsight[i] = {unit_float(block.word[1]), unit_float(block.word[2])};
  }
  stream.write_next(storage_.key.data);
  tree_.find(draws.masses.data(), count, draws.indices.data());

  float least = kMostPriority;
  for (i64& index : draws.indices) {
    index = smaller(index, last);
    least = smaller(least, tree_.leaves()[index]);
  }
  for (i64 i = 0; i < count; ++i) {
    weights[i] = importance(tree_.leaves()[draws.indices[i]], least, *storage_.beta.data);
  }
}

template <class Stored>
void Replay::gather(const Stored* observations, const Stored* next_observations, const Draws& draws,
                    i64 first, i64 count, const ReplayBatch& batch) const {
  const ReplayStorage& s = storage_;
  const Goal goal = settings_.goal.value_or(Goal{});
  const i64 width = features_;
  const Ring ring{s.rewards.data,
                  s.terminated.data,
                  s.ended.data,
                  s.episodes.data,
                  capacity_,
                  envs_,
                  width,
                  head(),
                  settings_.n_step,
                  settings_.gamma,
                  goal,
                  settings_.final_goal,
                  settings_.relabelled};
  const i64 furthest = smaller(settings_.n_step, capacity_ / envs_) - 1;
  const auto bytes = [](const Actions& actions) {
    return std::visit([](const auto& typed) { return reinterpret_cast<u8*>(typed.data); }, actions);
  };
  const u8* actions = bytes(s.actions);
  u8* taken = bytes(batch.actions);
  const i64 action_bytes = parts_ * (s.actions.index() ? 4 : 8);
  const i64 prefetched = smaller<i64>(width, kMostPrefetchedBytes / sizeof(Stored)),
            line = 64 / sizeof(Stored);
  for (i64 i = first - kAhead; i < first + count; ++i) {
    if (i + kAhead < first + count) {
      // Most samples take all their steps, and so bootstrap from the last of them.
      const i64 ahead = draws.indices[i + kAhead], last = ring.slot(ahead, furthest);
      for (i64 j = 0; j < prefetched; j += line)
        prefetch(observations + ahead * width + j), prefetch(next_observations + last * width + j);
      prefetch(actions + ahead * action_bytes);
      for (i64 step = 0; step <= smaller(furthest, kAhead); ++step) {
        const i64 at = ring.slot(ahead, step);
        prefetch(s.rewards.data + at), prefetch(s.terminated.data + at);
        if (step < furthest) prefetch(s.ended.data + at);
      }
    }
    if (i < first) continue;
    const i64 index = draws.indices[i];
    const NStepReturn result = ring.follow(next_observations, index, draws.hindsight[i]);
    const i64 at = result.last;
    batch.returns.data[i] = result.sum;
    batch.discounts.data[i] = result.discount;
    float *before = batch.observations.data + i * width,
          *after = batch.next_observations.data + i * width;
    convert(observations + index * width, width, before);
    convert(next_observations + at * width, width, after);
    if (result.goal_at >= 0) {
      const Stored* desired = next_observations + result.goal_at * width + goal.achieved_at;
      convert(desired, goal.size, before + goal.desired_at);
      convert(desired, goal.size, after + goal.desired_at);
    }
    if (choices_)
      std::copy_n(s.next_masks.data + at * choices_, choices_,
                  batch.next_masks.data + i * choices_);
    for (i64 j = 0; j < action_bytes; j += 4)
      std::memcpy(taken + i * action_bytes + j, actions + index * action_bytes + j, 4);
  }
}

std::shared_ptr<Step> Replay::sampling(Array<i64> indices, Array<float> weights,
                                       std::optional<ReplayBatch> batch) {
  const i64 count = indices.axis(0, 1, "indices");
  weights.expect({count}, "weights");
  if (batch) {
    batch->observations.expect({count, features_}, "observations");
    batch->next_observations.expect({count, features_}, "next_observations");
    expect(batch->actions, storage_.actions.index(), {count, parts_}, "actions");
    batch->returns.expect({count}, "returns");
    batch->discounts.expect({count}, "discounts");
    batch->next_masks.expect({count, choices_}, "next_masks");
  }
  const size_t size = size_t(count);
  Draws memory{std::vector<float>(size), std::vector<i64>(size), std::vector<HindsightDraw>(size)};
  return step_of([=, this, alive = shared_from_this(), draws = std::move(memory)]() mutable {
    draw(draws, weights.data);
    std::copy_n(draws.indices.data(), count, indices.data);
    if (!batch) return;
    pool_->split(count, divide_up(kCopiedPerTask, features_ + 1), [&](i64 first, i64 rows, int) {
      std::visit(
          [&]<class T>(const Array<T>& stored) {
            gather(stored.data, std::get<Array<T>>(storage_.next_observations).data, draws, first,
                   rows, *batch);
          },
          storage_.observations);
    });
  });
}

std::shared_ptr<Step> Replay::prioritising(Array<const i64> indices, Array<const float> values,
                                           bool errors) {
  const i64 count = indices.axis(0, 1, "indices");
  values.expect({count}, "values");
  return step_of([=, this, alive = shared_from_this(), places = Shape(size_t(count)),
                  priorities = std::vector<float>(size_t(count))]() mutable {
    i64 good = 0;
    for (i64 i = 0, end = filled(); i < count; ++i) {
      const i64 index = indices.data[i];
      const float priority =
          priority_of(values.data[i], errors, settings_.alpha, settings_.epsilon);
      if (index < 0 || index >= end || priority < 0) continue;
      tree_.leaves()[index] = 0;
      places[good] = index;
      priorities[good++] = priority;
    }
    for (i64 i = 0; i < good; ++i) {
      float& leaf = tree_.leaves()[places[i]];
      leaf = larger(leaf, priorities[i]);
      *storage_.largest.data = larger(*storage_.largest.data, leaf);
    }
    tree_.refresh(places.data(), good);
    *storage_.rejected.data = i64(u64(*storage_.rejected.data) + u64(count - good));
  });
}

}  // namespace runner
