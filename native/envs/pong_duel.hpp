// Pong for two players who move at the same time. Player 0 is on the right.
#include "core/prelude.hpp"

using namespace runner;

#include "envs/duels/pong_field.hpp"

struct PongDuelParams {
  int points = 3;  // that win the game
  float paddle_height = 40;
  int max_steps = 1000;

  template <class Field>
  void fields(Field field) {
    field("points", points, 1, 999);
    field("paddle_height", paddle_height, 1, 240);
    field("max_steps", max_steps, 1, 1e9);
  }
};

struct PongDuel : PongField<PongDuelParams> {
  static RUNNER_FN Spec spec(const Params& params) {
    Spec spec = PongField::spec(params);
    spec.agents = 2;
    return spec;
  }

  RUNNER_FN bool step(const Params& params, Choices actions, float* rewards, Random& random) {
    const Outcome outcome = advance(params, stroke(actions(0)), stroke(actions(1)), random);
    rewards[0] = outcome.reward;
    rewards[1] = -outcome.reward;
    return outcome.terminated;
  }

  RUNNER_FN void observe(const Params& params, int player, float* out) const {
    write_view(params, player == 1, out);
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("points", won + lost);
  }
};

using Env = PongDuel;
