// Snake: eat, grow, and hit neither a wall nor yourself. It sees and steers from its own head.
#include "core/prelude.hpp"

using namespace runner;

struct Snake {
  static constexpr int kMostSize = 32, kMostSight = 8, kFirstLength = 3, kCell = 24;
  static constexpr int kRing = kMostSize * kMostSize;

  struct Params {
    int size = 10;
    int sight = 3;  // in cells, each way from the head
    int max_steps = 2000;

    template <class Field>
    void fields(Field field) {
      field("size", size, 4, kMostSize);
      field("sight", sight, 1, kMostSight);
      field("max_steps", max_steps, 1, 1e9);
    }

    // The walls are as thick as the sight, so that the view needs no bounds.
    RUNNER_FN int stride() const { return size + 2 * sight; }
    RUNNER_FN int cell(int x, int y) const { return (y + sight) * stride() + x + sight; }
    RUNNER_FN int x(int at) const { return at % stride() - sight; }
    RUNNER_FN int y(int at) const { return at / stride() - sight; }
  };

  int dx, dy;  // the heading, with y downward
  int food, length, newest;
  bool crashed;
  u8 blocked[(kMostSize + 2 * kMostSight) * (kMostSize + 2 * kMostSight)];
  short body[kRing];  // a ring of cells, with the head at `newest`

  static RUNNER_FN Spec spec(const Params& params) {
    const int view = 2 * params.sight + 1;
    return {.observation_shape = {view * view + 3},
            .observation_low = -1,
            .choices = {3},
            .max_steps = params.max_steps,
            .picture_width = kCell * params.size,
            .picture_height = kCell * params.size};
  }

  RUNNER_FN void reset(const Params& params, Random& random) {
    const int size = params.size, cells = params.stride() * params.stride();
    for (int at = 0; at < cells; ++at) blocked[at] = 1;
    for (int y = 0; y < size; ++y) {
      u8* row = blocked + params.cell(0, y);
      for (int x = 0; x < size; ++x) row[x] = 0;
    }
    dx = 1;
    dy = newest = 0;
    crashed = false;
    for (int i = kFirstLength; i-- > 0;) advance(params.cell(size / 2 - i, size / 2));
    length = kFirstLength;
    place_food(params, random);
  }

  // 0 goes straight, 1 turns left and 2 turns right.
  RUNNER_FN Outcome step(const Params& params, int action, Random& random) {
    if (action) {
      const int turn = action == 2 ? 1 : -1, before = dx;
      dx = -turn * dy;
      dy = turn * before;
    }
    const int next = segment(0) + dy * params.stride() + dx, tail = segment(length - 1);
    crashed = blocked[next] && next != tail;  // the tail moves on in time
    if (crashed) return {0, true};
    if (next != food) blocked[tail] = 0;
    advance(next);
    if (next != food) return {0, false};

    const bool full = ++length == params.size * params.size;
    if (!full) place_food(params, random);
    return {1, full};
  }

  // The view, turned so that the snake heads up; how far the food is ahead and to the right; and
  // the share of the board that the snake covers.
  RUNNER_FN void observe(const Params& params, float* out) const {
    const int head = segment(0), sight = params.sight;
    const int ahead = dy * params.stride() + dx, right = dx * params.stride() - dy;
    for (int far = sight; far >= -sight; --far) {
      const u8* row = blocked + head + far * ahead;
      for (int side = -sight; side <= sight; ++side) *out++ = row[side * right];
    }
    const int gap_x = params.x(food) - params.x(head), gap_y = params.y(food) - params.y(head);
    out[0] = float(gap_x * dx + gap_y * dy) / float(params.size);
    out[1] = float(gap_y * dx - gap_x * dy) / float(params.size);
    out[2] = float(length) / float(params.size * params.size);
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("food", length - kFirstLength);
    report("crashed", crashed);
  }

  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    for (int y = 0; y < params.size; ++y) {
      for (int x = 0; x < params.size; ++x) {
        canvas.rectangle(float(kCell * x), float(kCell * y), kCell, kCell,
                         (x + y) % 2 ? 0x171A21 : 0x111318);
      }
    }
    const auto x_of = [&](int at) { return kCell * (float(params.x(at)) + 0.5f); };
    const auto y_of = [&](int at) { return kCell * (float(params.y(at)) + 0.5f); };
    canvas.disc(x_of(food), y_of(food), 8, 0xE5484D);
    for (int i = length - 1; i > 0; --i) {
      const int from = segment(i), to = segment(i - 1);
      const u32 fade = u32(40 * i / length);
      canvas.line(x_of(from), y_of(from), x_of(to), y_of(to), 8, 0x5BD273 - fade * 0x010201);
    }
    const float x = x_of(segment(0)), y = y_of(segment(0));
    canvas.disc(x, y, 10, 0x71E689);
    for (int eye = -4; eye <= 4; eye += 8) {
      canvas.disc(x + float(3 * dx - eye * dy), y + float(3 * dy + eye * dx), 2, 0x111318);
    }
  }

 private:
  // Counted from the head.
  RUNNER_FN int segment(int i) const { return body[(newest + kRing - i) % kRing]; }

  RUNNER_FN void advance(int at) {
    newest = (newest + 1) % kRing;
    body[newest] = short(at);
    blocked[at] = 1;
  }

  RUNNER_FN void place_food(const Params& params, Random& random) {
    int skip = random.below(params.size * params.size - length);
    food = params.cell(0, 0);
    while (blocked[food] || skip-- > 0) ++food;
  }
};

using Env = Snake;
