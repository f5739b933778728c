// Two teams play tag on a grid. One team is "it" until it tags a player of the other.
#include "core/prelude.hpp"

using namespace runner;

struct Tag {
  static constexpr int kMostTeamSize = 8, kCell = 28;
  static constexpr float kStepReward = 0.01f;

  struct Params {
    int size = 11, team_size = 2;
    int freeze = 4;  // the steps for which a team waits when it becomes it
    int max_steps = 100;

    template <class Field>
    void fields(Field field) {
      field("size", size, 3, 32);
      field("team_size", team_size, 1, kMostTeamSize);
      field("freeze", freeze, 1, 100);
      field("max_steps", max_steps, 1, 1e6);
    }
  };

  int x[2 * kMostTeamSize], y[2 * kMostTeamSize];
  int it, frozen, tags;  // the team that chases, and the steps that it must still wait

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {2 + 4 * params.team_size},
            .observation_low = -1,
            .choices = {5},
            .agents = 2 * params.team_size,
            .max_steps = params.max_steps,
            .picture_width = kCell * params.size,
            .picture_height = kCell * params.size,
            .teams = 2};
  }

  RUNNER_FN void reset(const Params& params, Random& random) {
    for (int agent = 0; agent < 2 * params.team_size; ++agent) {
      x[agent] = random.below(params.size);
      y[agent] = random.below(params.size);
    }
    it = random.below(2);
    frozen = params.freeze;
    tags = 0;
  }

  // The actions are stay, up, right, down and left.
  RUNNER_FN bool step(const Params& params, Choices actions, float* rewards, Random&) {
    const int agents = 2 * params.team_size;
    for (int agent = 0; agent < agents; ++agent) {
      const int action = frozen && is_it(params, agent) ? 0 : actions(agent);
      x[agent] = clamped(x[agent] + (action == 2) - (action == 4), 0, params.size - 1);
      y[agent] = clamped(y[agent] + (action == 3) - (action == 1), 0, params.size - 1);
    }
    if (frozen) {
      --frozen;
    } else if (teams_touch(params)) {
      it = 1 - it;
      frozen = params.freeze;
      ++tags;
    }
    for (int agent = 0; agent < agents; ++agent) {
      rewards[agent] = is_it(params, agent) ? -kStepReward : kStepReward;
    }
    return false;
  }

  // Nothing here tells a player its team's number, so one network can play both sides.
  RUNNER_FN void observe(const Params& params, int agent, float* out) const {
    const int size = params.team_size, team = agent / size;
    const float span = float(params.size - 1);
    *out++ = is_it(params, agent) ? 1.0f : -1.0f;
    *out++ = float(frozen) / float(params.freeze);
    *out++ = float(2 * x[agent]) / span - 1;
    *out++ = float(2 * y[agent]) / span - 1;
    for (int i = 1; i < 2 * size; ++i) {  // the teammates, and then the opponents
      const int other = size * (i < size ? team : 1 - team) + (agent + i) % size;
      *out++ = float(x[other] - x[agent]) / span;
      *out++ = float(y[other] - y[agent]) / span;
    }
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("tags", tags);
  }

  // The team that is it has a ring, which is grey while the team waits.
  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    const auto middle = [](int at) { return kCell * (float(at) + 0.5f); };
    canvas.rectangle(0, 0, float(canvas.width), float(canvas.height), 0x1B1F29);
    for (int at = 0; at < params.size * params.size; ++at) {
      canvas.rectangle(middle(at % params.size) - 13, middle(at / params.size) - 13, 26, 26,
                       0x111318);
    }
    for (int agent = 0; agent < 2 * params.team_size; ++agent) {
      const float cx = middle(x[agent]), cy = middle(y[agent]);
      if (is_it(params, agent)) canvas.disc(cx, cy, 13, frozen ? 0x8B8D98 : 0xE5484D);
      canvas.disc(cx, cy, 9, agent < params.team_size ? 0x7CE2FE : 0xFFC53D);
    }
  }

 private:
  RUNNER_FN bool is_it(const Params& params, int agent) const {
    return agent / params.team_size == it;
  }

  // Neighbouring cells count, so that two players cannot slip through each other.
  RUNNER_FN bool teams_touch(const Params& params) const {
    for (int a = 0; a < params.team_size; ++a) {
      for (int b = params.team_size; b < 2 * params.team_size; ++b) {
        const int dx = x[a] - x[b], dy = y[a] - y[b];
        if (dx * dx + dy * dy <= 1) return true;
      }
    }
    return false;
  }
};

using Env = Tag;
