// Many agents gather food on a grid whose edges wrap around. Each sees only what is near it.
#include "core/prelude.hpp"

using namespace runner;

struct Forage {
  static constexpr int kMostSize = 64, kMostSight = 7, kMostForagers = 255, kCell = 12;

  struct Params {
    int size = 32, agents = 16;
    int food = 64;  // pieces at any time, but on no more than half of the cells
    int sight = 3;  // in cells, each way from the agent
    int max_steps = 128;

    template <class Field>
    void fields(Field field) {
      field("size", size, 2 * kMostSight + 1, kMostSize);  // so that no view meets itself
      field("agents", agents, 1, kMostForagers);
      field("food", food, 0, kMostSize * kMostSize / 2);
      field("sight", sight, 1, kMostSight);
      field("max_steps", max_steps, 1, 1e6);
    }

    RUNNER_FN int wrapped(int at) const { return at + (at < 0 ? size : at >= size ? -size : 0); }
  };

  struct Cell {
    u8 food, agents;
  };

  int pieces, shared;  // eaten, and eaten by several agents at once
  u8 x[kMostForagers], y[kMostForagers];
  Cell cells[kMostSize * kMostSize];

  static RUNNER_FN Spec spec(const Params& params) {
    const int view = 2 * params.sight + 1;
    return {.observation_shape = {view, view, 2},
            .observation_bytes = true,
            .choices = {3, 3},
            .agents = params.agents,
            .max_steps = params.max_steps,
            .picture_width = kCell * params.size,
            .picture_height = kCell * params.size};
  }

  RUNNER_FN void reset(const Params& params, Random& random) {
    const int area = params.size * params.size;
    pieces = shared = 0;
    for (int at = 0; at < area; ++at) cells[at] = {};
    for (int agent = 0; agent < params.agents; ++agent) {
      x[agent] = u8(random.below(params.size));
      y[agent] = u8(random.below(params.size));
      ++under(params, agent).agents;
    }
    grow(params, smaller(params.food, area / 2), random);
  }

  // The two parts are the moves in x and in y, plus 1. All move at once, and those who meet on a
  // piece split it, so that no agent gains by its number.
  RUNNER_FN bool step(const Params& params, Choices actions, float* rewards, Random& random) {
    for (int agent = 0; agent < params.agents; ++agent) {
      --under(params, agent).agents;
      x[agent] = u8(params.wrapped(x[agent] + actions(agent, 0) - 1));
      y[agent] = u8(params.wrapped(y[agent] + actions(agent, 1) - 1));
      ++under(params, agent).agents;
    }
    for (int agent = 0; agent < params.agents; ++agent) {
      const Cell cell = under(params, agent);
      rewards[agent] = float(cell.food) / float(cell.agents);
    }
    int eaten = 0;
    for (int agent = 0; agent < params.agents; ++agent) {
      Cell& cell = under(params, agent);
      eaten += cell.food;
      shared += cell.food & (cell.agents > 1);
      cell.food = 0;
    }
    pieces += eaten;
    grow(params, eaten, random);
    return false;
  }

  // For each cell of the view: whether it has food, and whether it has another agent.
  RUNNER_FN void observe(const Params& params, int agent, u8* out) const {
    const int sight = params.sight, view = 2 * sight + 1, top = y[agent] - sight;
    int columns[2 * kMostSight + 1] = {};
    for (int i = 0; i < view; ++i) columns[i] = params.wrapped(x[agent] - sight + i);
    for (int j = 0; j < view; ++j) {
      const Cell* row = cells + params.wrapped(top + j) * params.size;
      for (int i = 0; i < view; ++i) {
        const Cell cell = row[columns[i]];
        out[2 * (j * view + i)] = cell.food;
        out[2 * (j * view + i) + 1] = cell.agents > 0;
      }
    }
    out[2 * (sight * view + sight) + 1] = cells[y[agent] * params.size + x[agent]].agents > 1;
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("pieces", pieces);
    report("shared", shared);
  }

  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    constexpr u32 kColours[] = {0x7CE2FE, 0xFFC53D, 0xF76B15, 0xE879C7, 0xA894F5, 0xF0F0F3};
    canvas.rectangle(0, 0, float(canvas.width), float(canvas.height), 0x111318);
    for (int agent = 0; agent < params.agents; ++agent) {
      for (int j = -params.sight; j <= params.sight; ++j) {
        for (int i = -params.sight; i <= params.sight; ++i) {
          canvas.rectangle(float(kCell * params.wrapped(x[agent] + i)),
                           float(kCell * params.wrapped(y[agent] + j)), kCell, kCell, 0x1B1F29);
        }
      }
    }
    const auto middle = [](int at) { return kCell * (float(at) + 0.5f); };
    for (int at = 0; at < params.size * params.size; ++at) {
      if (!cells[at].food) continue;
      canvas.disc(middle(at % params.size), middle(at / params.size), 3, 0x5BD273);
    }
    for (int agent = 0; agent < params.agents; ++agent) {
      canvas.disc(middle(x[agent]), middle(y[agent]), 5.5f, kColours[agent % 6]);
    }
  }

 private:
  RUNNER_FN Cell& under(const Params& params, int agent) {
    return cells[y[agent] * params.size + x[agent]];
  }

  // At least half of the cells are bare, so a piece takes two tries or fewer on average.
  RUNNER_FN void grow(const Params& params, int count, Random& random) {
    while (count > 0) {
      Cell& cell = cells[random.below(params.size * params.size)];
      count -= !cell.food;
      cell.food = 1;
    }
  }
};

using Env = Forage;
