// Cross a maze from its top left corner to its bottom right, seeing only what is near.
//
// Rooms lie at odd x and y. Each episode joins them anew, so that one path links any two.
#include "core/prelude.hpp"

using namespace runner;

struct Maze {
  static constexpr int kMostRooms = 15, kMostSight = 7, kCell = 20;
  static constexpr int kMostStride = 2 * kMostRooms + 1 + 2 * kMostSight;

  struct Params {
    int size = 11;  // with the outer walls; an even one acts as the odd one below it
    int sight = 2;  // in cells, each way from the agent
    int max_steps = 100;

    template <class Field>
    void fields(Field field) {
      field("size", size, 5, 2 * kMostRooms + 1);
      field("sight", sight, 1, kMostSight);
      field("max_steps", max_steps, 1, 1e9);
    }

    RUNNER_FN int rooms() const { return (size - 1) / 2; }
    RUNNER_FN int side() const { return 2 * rooms() + 1; }
    // More wall lies around the maze, so that the view needs no bounds.
    RUNNER_FN int stride() const { return side() + 2 * sight; }
    RUNNER_FN int cell(int x, int y) const { return (y + sight) * stride() + x + sight; }
  };

  int position, goal, bumps;
  u8 wall[kMostStride * kMostStride];

  static RUNNER_FN Spec spec(const Params& params) {
    const int view = 2 * params.sight + 1;
    return {.observation_shape = {view, view, 2},
            .observation_bytes = true,
            .choices = {4},
            .max_steps = params.max_steps,
            .picture_width = kCell * params.side(),
            .picture_height = kCell * params.side()};
  }

  RUNNER_FN void reset(const Params& params, Random& random) {
    position = params.cell(1, 1);
    goal = params.cell(params.side() - 2, params.side() - 2);
    bumps = 0;
    carve(params, random);
  }

  // 0 is up, 1 right, 2 down and 3 left.
  RUNNER_FN Outcome step(const Params& params, int action, Random&) {
    const int next = position + dy(action) * params.stride() + dx(action);
    bumps += wall[next];
    position = wall[next] ? position : next;
    return {float(position == goal), position == goal};
  }

  // For each cell of the view: whether it is a wall, and whether it is the goal.
  RUNNER_FN void observe(const Params& params, u8* out) const {
    const int sight = params.sight, stride = params.stride(), centre = position, target = goal;
    for (int y = -sight; y <= sight; ++y) {
      for (int x = -sight; x <= sight; ++x) {
        const int at = centre + y * stride + x;
        *out++ = wall[at];
        *out++ = at == target;
      }
    }
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("solved", position == goal);
    report("bumps", bumps);
  }

  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    const int sight = params.sight;
    const int own_x = position % params.stride() - sight,
              own_y = position / params.stride() - sight;
    for (int y = 0; y < params.side(); ++y) {
      for (int x = 0; x < params.side(); ++x) {
        const bool seen =
            larger(larger(x - own_x, own_x - x), larger(y - own_y, own_y - y)) <= sight;
        const u32 stone = seen ? 0x7683A8 : 0x394057, ground = seen ? 0x232836 : 0x111318;
        canvas.rectangle(float(kCell * x), float(kCell * y), kCell, kCell,
                         wall[params.cell(x, y)] ? stone : ground);
      }
    }
    const float corner = float(kCell * (params.side() - 2));
    canvas.rectangle(corner + 3, corner + 3, kCell - 6, kCell - 6, 0xFFC53D);
    canvas.disc(kCell * (float(own_x) + 0.5f), kCell * (float(own_y) + 0.5f), 7, 0x7CE2FE);
  }

 private:
  static RUNNER_FN int dx(int way) { return (way == 1) - (way == 3); }
  static RUNNER_FN int dy(int way) { return (way == 2) - (way == 0); }

  // A random depth-first search. It starts in a random room, or the maze would never fork at the
  // agent's corner.
  RUNNER_FN void carve(const Params& params, Random& random) {
    const int rooms = params.rooms(), side = params.side(),
              cells = params.stride() * params.stride();
    for (int at = 0; at < cells; ++at) wall[at] = 1;
    u8 path_x[kMostRooms * kMostRooms], path_y[kMostRooms * kMostRooms];
    path_x[0] = u8(1 + 2 * random.below(rooms));
    path_y[0] = u8(1 + 2 * random.below(rooms));
    wall[params.cell(path_x[0], path_y[0])] = 0;
    for (int last = 0; last >= 0;) {
      const int x = path_x[last], y = path_y[last];
      int ways[4] = {}, count = 0;
      for (int way = 0; way < 4; ++way) {
        const int to_x = x + 2 * dx(way), to_y = y + 2 * dy(way);
        ways[count] = way;
        count +=
            to_x > 0 && to_x < side && to_y > 0 && to_y < side && wall[params.cell(to_x, to_y)];
      }
      if (count == 0) {
        --last;
        continue;
      }
      const int way = ways[count > 1 ? random.below(count) : 0];
      ++last;
      path_x[last] = u8(x + 2 * dx(way));
      path_y[last] = u8(y + 2 * dy(way));
      wall[params.cell(x + dx(way), y + dy(way))] = 0;
      wall[params.cell(path_x[last], path_y[last])] = 0;
    }
  }
};

using Env = Maze;
