// Push every box onto a target. A level is made backward from its solution, so it has one.
#include "core/prelude.hpp"

using namespace runner;

// A set of cells is a u64, with the bit 8 * y + x for each cell.
struct Boxes {
  static constexpr int kMostSize = 8, kMostBoxes = 4, kCell = 40;

  struct Params {
    int size = 6, boxes = 2, walls = 4;
    int pulls = 4;  // for each box
    int max_steps = 60;

    // In the most crowded room that these allow, a level still takes only a few tries.
    template <class Field>
    void fields(Field field) {
      field("size", size, 5, kMostSize);
      field("boxes", boxes, 1, kMostBoxes);
      field("walls", walls, 0, 8);
      field("pulls", pulls, 1, 64);
      field("max_steps", max_steps, 1, 1e6);
    }
  };

  u64 ground, targets, boxes, player;  // the ground is every cell without a wall

  static RUNNER_FN Spec spec(const Params& params) {
    const int view = 2 * params.size - 1;
    return {.observation_shape = {view, view, 3},
            .observation_bytes = true,
            .choices = {4},
            .max_steps = params.max_steps,
            .picture_width = kCell * (params.size + 2),
            .picture_height = kCell * (params.size + 2)};
  }

  RUNNER_FN void reset(const Params& params, Random& random) {
    do {
      generate(params, random);
    } while (boxes & targets);
  }

  RUNNER_FN Outcome step(const Params&, int action, Random&) {
    const int before = count(boxes & targets);
    const u64 ahead = moved(player, action) & ground;
    const u64 beyond = moved(ahead & boxes, action) & ground & ~boxes;
    if (beyond) boxes ^= ahead | beyond;
    if (ahead & ~boxes) player = ahead;
    const bool solved = boxes == targets;
    return {float(count(boxes & targets) - before + solved), solved};
  }

  // The view is centred on the player, and is wide enough to show the whole room from anywhere.
  RUNNER_FN void observe(const Params& params, u8* out) const {
    const int size = params.size, view = 2 * size - 1, at = count(player - 1);
    for (int i = 0; i < 3 * view * view; ++i) out[i] = 0;
    for (int y = 0; y < size; ++y) {
      u8* cell = out + 3 * ((size - 1 - at / 8 + y) * view + size - 1 - at % 8);
      for (int bit = 8 * y; bit < 8 * y + size; ++bit) {
        *cell++ = ground >> bit & 1;
        *cell++ = boxes >> bit & 1;
        *cell++ = targets >> bit & 1;
      }
    }
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("solved", boxes == targets);
  }

  RUNNER_FN void draw(const Params&, Canvas& canvas) const {
    canvas.rectangle(0, 0, float(canvas.width), float(canvas.height), 0x363A3F);
    for (int bit = 0; bit < 64; ++bit) {
      const u64 cell = u64(1) << bit;
      const float x = kCell * (float(bit % 8) + 1.5f), y = kCell * (float(bit / 8) + 1.5f);
      if (cell & ground) canvas.rectangle(x - 19, y - 19, 38, 38, 0x111318);
      if (cell & player) canvas.disc(x, y, 14, 0x7CE2FE);
      if (cell & boxes) canvas.rectangle(x - 15, y - 15, 30, 30, 0xFFC53D);
      if (cell & targets) canvas.disc(x, y, 7, 0x30A46C);
    }
  }

 private:
  // The directions are up, right, down and left. A cell that leaves the 8 x 8 grid is dropped.
  static RUNNER_FN u64 moved(u64 cells, int direction) {
    constexpr u64 kLeftColumn = 0x0101010101010101;
    if (direction % 2 == 0) return direction == 0 ? cells >> 8 : cells << 8;
    return direction == 1 ? cells << 1 & ~kLeftColumn : (cells & ~kLeftColumn) >> 1;
  }

  static RUNNER_FN int count(u64 cells) {
    int total = 0;
    for (; cells; cells &= cells - 1) ++total;
    return total;
  }

  static RUNNER_FN u64 one_of(u64 cells, Random& random) {
    for (int skipped = random.below(count(cells)); skipped > 0; --skipped) cells &= cells - 1;
    return cells & ~(cells - 1);
  }

  // The cells that the player can walk to without pushing a box.
  RUNNER_FN u64 reachable() const {
    u64 cells = player, before = 0;
    while (cells != before) {
      before = cells;
      for (int way = 0; way < 4; ++way) cells |= moved(cells, way) & ground & ~boxes;
    }
    return cells;
  }

  // Starts from the solved level, and pulls the boxes in turn. A push undoes each pull.
  RUNNER_FN void generate(const Params& params, Random& random) {
    ground = boxes = 0;
    for (int y = 0; y < params.size; ++y) ground |= ((u64(1) << params.size) - 1) << 8 * y;
    for (int i = 0; i < params.walls; ++i) ground ^= one_of(ground, random);
    u64 each[kMostBoxes] = {};
    for (int i = 0; i < params.boxes; ++i) boxes |= each[i] = one_of(ground & ~boxes, random);
    targets = boxes;
    player = one_of(ground & ~boxes, random);
    for (int i = 0; i < params.pulls * params.boxes; ++i) pull(each[i % params.boxes], random);
    player = one_of(reachable(), random);
  }

  // The player walks up to the box and steps back with it, unless there is no room for that.
  RUNNER_FN void pull(u64& box, Random& random) {
    const u64 open = reachable();
    int ways[4] = {}, found = 0;
    for (int way = 0; way < 4; ++way) {
      if (moved(moved(box, way) & open, way) & open) ways[found++] = way;
    }
    if (!found) return;
    const int way = ways[random.below(found)];
    boxes ^= box | moved(box, way);
    box = moved(box, way);
    player = moved(box, way);
  }
};

using Env = Boxes;
