#include "kernels/replay.hpp"

#include <bit>
#include <cmath>

namespace runner {
namespace {

constexpr float kMostPriority = 1e28f;  // so that no sum overflows
constexpr i64 kFloatsPerTask = 16384;
constexpr i64 kAhead = 16;  // samples whose memory is asked for before it is read

float widened(float value) { return value; }
float widened(u8 value) { return value; }
float widened(short bits) { return std::bit_cast<float>(u32(bits) << 16); }

// Each to the nearest, and a tie to the even one, as torch rounds.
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

template <class Any>
const Shape& shape_of(const Any& any) {
  return std::visit([](const auto& array) -> const Shape& { return array.shape; }, any);
}

template <class Any>
i64 width_of(const Any& any, i64 rows, const std::string& name) {
  const Shape& shape = shape_of(any);
  require(shape.size() == 2 && shape[0] == rows, name + " must have a row for each transition");
  return shape[1];
}

template <class Stored, class Desired>
bool hits(const Goal& goal, const Stored* observation, const Desired* desired) {
  float square = 0;
  for (int j = 0; j < goal.size; ++j) {
    const float gap = widened(observation[goal.achieved_at + j]) - widened(desired[j]);
    square += gap * gap;
  }
  return square <= goal.tolerance * goal.tolerance;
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

void Replay::insert(const Given& observations, const AnyArray<const i64, const float>& actions,
                    const Array<const float>& rewards, const Given& next_observations,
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

// Where the same env's step lies, `later` steps on.
i64 Replay::slot(i64 index, i64 later) const {
  const i64 at = index + later * envs_;
  return at < capacity_ ? at : at - capacity_;
}

void Replay::draw(Draws& draws, float* weights) const {
  const i64 count = std::ssize(draws.indices), last = larger<i64>(filled() - 1, 0);
  const Stream stream(storage_.key.data);
  const float stratum = tree_.total() / float(count);
  for (i64 i = 0; i < count; ++i) {
    const RandomBlock block = stream.at(u32(i));
    draws.masses[i] = (float(i) + unit_float(block.word[0])) * stratum;
    draws.lots[i] = {unit_float(block.word[1]), unit_float(block.word[2])};
  }
  stream.write_next(storage_.key.data);
  tree_.find(draws.masses.data(), count, draws.indices.data());

  float least = kMostPriority;
  for (i64& index : draws.indices) {
    index = smaller(index, last);
    least = smaller(least, tree_.leaves()[index]);
  }
  for (i64 i = 0; i < count; ++i) {
    const float priority = tree_.leaves()[draws.indices[i]];
    weights[i] = !(priority > 0)     ? 0
                 : priority == least ? 1
                                     : std::pow(least / priority, *storage_.beta.data);
  }
}

// How many of the `later` steps of its env belong to a step's episode.
i64 Replay::rest_of_episode(i64 index, i64 later) const {
  const i64* episodes = storage_.episodes.data;
  const auto same = [&](i64 steps) {
    return steps <= later && episodes[slot(index, steps)] == episodes[index];
  };
  i64 rest = 0, stride = 1;
  for (; same(rest + stride); stride *= 2) rest += stride;
  while (stride /= 2) rest += same(rest + stride) ? stride : 0;
  return rest;
}

template <class Stored>
void Replay::gather(const Stored* observations, const Stored* next_observations, const Draws& draws,
                    i64 first, i64 count, const ReplayBatch& batch) const {
  const ReplayStorage& s = storage_;
  const std::optional<Goal>& goal = settings_.goal;
  const i64 newest = head() - 1, width = features_;
  for (i64 i = first - kAhead; i < first + count; ++i) {
    if (i + kAhead < first + count) {
      const i64 soon = draws.indices[i + kAhead];
      std::visit([&](const auto& actions) { prefetch(actions.data + soon * parts_); }, s.actions);
      prefetch(observations + soon * width), prefetch(next_observations + soon * width);
      prefetch(s.rewards.data + soon), prefetch(s.terminated.data + soon);
    }
    if (i < first) continue;
    const i64 index = draws.indices[i];
    const i64 later = settings_.n_step > 1 || goal
                          ? (newest - index + (newest < index ? capacity_ : 0)) / envs_
                          : 0;
    const Stored* desired = nullptr;
    if (goal && draws.lots[i].relabel < settings_.relabelled) {
      const i64 rest = rest_of_episode(index, later);
      const i64 drawn = smaller(i64(draws.lots[i].future * float(rest + 1)), rest);
      desired = next_observations + slot(index, settings_.final_goal ? rest : drawn) * width +
                goal->achieved_at;
    }

    float sum = 0, discount = 1;
    i64 at = index;
    for (i64 step = 0;; at = slot(index, ++step)) {
      float reward = s.rewards.data[at];
      bool terminated = s.terminated.data[at];
      if (desired) {
        const Stored* after = next_observations + at * width;
        const bool hit = hits(*goal, after, desired);
        reward = hit ? goal->hit_reward : goal->miss_reward;
        if (goal->terminates)
          terminated = hit || (terminated && !hits(*goal, after, after + goal->desired_at));
      }
      sum += discount * reward;
      discount = terminated ? 0 : discount * settings_.gamma;
      if (terminated || step == later || step + 1 == settings_.n_step || s.ended.data[at]) break;
    }
    batch.returns.data[i] = sum;
    batch.discounts.data[i] = discount;
    float *before = batch.observations.data + i * width,
          *after = batch.next_observations.data + i * width;
    convert(observations + index * width, width, before);
    convert(next_observations + at * width, width, after);
    if (desired) {
      convert(desired, goal->size, before + goal->desired_at);
      convert(desired, goal->size, after + goal->desired_at);
    }
    std::copy_n(s.next_masks.data + at * choices_, choices_, batch.next_masks.data + i * choices_);
    std::visit(
        [&]<class T>(const Array<T>& actions) {
          std::copy_n(actions.data + index * parts_, parts_,
                      std::get<Array<T>>(batch.actions).data + i * parts_);
        },
        s.actions);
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
  Draws memory{std::vector<float>(size), std::vector<i64>(size), std::vector<Lot>(size)};
  return step_of([=, this, alive = shared_from_this(), draws = std::move(memory)]() mutable {
    draw(draws, weights.data);
    std::copy_n(draws.indices.data(), count, indices.data);
    if (!batch) return;
    pool_->split(count, divide_up(kFloatsPerTask, features_ + 1), [&](i64 first, i64 rows, int) {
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
      const float value = values.data[i];
      const float priority =
          errors ? std::pow(std::abs(value) + settings_.epsilon, settings_.alpha) : value;
      if (index < 0 || index >= end || !std::isfinite(value) ||
          !(priority >= 0 && priority <= kMostPriority))
        continue;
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
