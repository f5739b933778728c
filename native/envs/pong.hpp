// Pong, on the right, against a slower paddle that follows the ball.
#include "core/prelude.hpp"

using namespace runner;

#include "envs/duels/pong_field.hpp"

struct PongParams {
  int points = 21;              // that win the game
  float opponent_speed = 0.6f;  // as a share of the agent's
  float paddle_height = 40;
  int max_steps = 10000;

  template <class Field>
  void fields(Field field) {
    field("points", points, 1, 999);
    field("opponent_speed", opponent_speed, 0, 2);
    field("paddle_height", paddle_height, 1, 240);
    field("max_steps", max_steps, 1, 1e9);
  }
};

struct Pong : PongField<PongParams> {
  RUNNER_FN Outcome step(const Params& params, int action, Random& random) {
    const float pace = params.opponent_speed * kPaddleSpeed;
    return advance(params, stroke(action), clamped(y - opponent, -pace, pace), random);
  }

  RUNNER_FN void observe(const Params& params, float* out) const { write_view(params, false, out); }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("points_won", won);
    report("points_lost", lost);
    report("hits", hits);
  }
};

using Env = Pong;
