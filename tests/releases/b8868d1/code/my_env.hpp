// Steer a point to a goal. Change the rules to your own: docs/envs.md has the whole contract.
#include "core/prelude.hpp"

using namespace runner;

// The state: plain values, with no allocation and no globals.
struct MyEnv {
  // Each is a config key, as in env.speed=0.05.
  struct Params {
    float speed = 0.1f;
    int max_steps = 100;

    template <class Field>
    void fields(Field field) {
      field("speed", speed, 0.001, 1);
      field("max_steps", max_steps, 1, 1e9);
    }
  };

  float x, y, goal_x, goal_y;

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {4},
            .observation_low = -1,
            .observation_high = 1,
            .choices = {4},  // left, right, up, down
            .max_steps = params.max_steps,
            .picture_width = 200,
            .picture_height = 200};
  }

  RUNNER_FN void reset(const Params&, Random& random) {
    x = random.between(-1, 1);
    y = random.between(-1, 1);
    goal_x = random.between(-1, 1);
    goal_y = random.between(-1, 1);
  }

  RUNNER_FN Outcome step(const Params& params, int action, Random&) {
    x = clamped(x + params.speed * float((action == 1) - (action == 0)), -1.0f, 1.0f);
    y = clamped(y + params.speed * float((action == 3) - (action == 2)), -1.0f, 1.0f);
    return {.reward = arrived(params) ? 1.0f : -0.01f, .terminated = arrived(params)};
  }

  RUNNER_FN void observe(const Params&, float* out) const {
    out[0] = x;
    out[1] = y;
    out[2] = goal_x;
    out[3] = goal_y;
  }

  // Optional.
  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    canvas.rectangle(0, 0, 200, 200, 0x111318);
    canvas.disc(100 + 100 * goal_x, 100 + 100 * goal_y, 100 * params.speed, 0xFFC53D);
    canvas.disc(100 + 100 * x, 100 + 100 * y, 5, 0x7CE2FE);
  }

 private:
  RUNNER_FN bool arrived(const Params& params) const {
    return fabsf(x - goal_x) < params.speed && fabsf(y - goal_y) < params.speed;
  }
};

using Env = MyEnv;
