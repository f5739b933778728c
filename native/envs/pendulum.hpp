// Swing a pendulum up with too little torque to lift it, and hold it: Gymnasium's Pendulum-v1.
#include "core/prelude.hpp"

using namespace runner;

struct Pendulum {
  static constexpr float kSeconds = 0.05f, kMostSpeed = 8, kMostTorque = 2;

  struct Params {
    float gravity = 10;
    int max_steps = 200;

    template <class Field>
    void fields(Field field) {
      field("gravity", gravity, 0, 100);
      field("max_steps", max_steps, 1, 1e9);
    }
  };

  float angle, speed;  // the angle is from upright, and stays within +-pi
  float up, side;      // its cosine and sine

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {3},
            .observation_low = -kMostSpeed,
            .observation_high = kMostSpeed,
            .controls = 1,
            .control_low = -kMostTorque,
            .control_high = kMostTorque,
            .max_steps = params.max_steps,
            .picture_width = 200,
            .picture_height = 200};
  }

  RUNNER_FN void reset(const Params&, Random& random) {
    turn_to(random.between(-kPi, kPi));
    speed = random.between(-1, 1);
  }

  // A uniform rod of unit mass and length, by semi-implicit Euler.
  RUNNER_FN Outcome step(const Params& params, const float* action, Random&) {
    const float torque = action[0];
    const float cost = angle * angle + 0.1f * speed * speed + 0.001f * torque * torque;
    const float acceleration = 1.5f * params.gravity * side + 3 * torque;
    speed = clamped(speed + acceleration * kSeconds, -kMostSpeed, kMostSpeed);
    turn_to(angle + speed * kSeconds);
    return {-cost, false};
  }

  RUNNER_FN void observe(const Params&, float* out) const {
    out[0] = up;
    out[1] = side;
    out[2] = speed;
  }

  RUNNER_FN void draw(const Params&, Canvas& canvas) const {
    canvas.rectangle(0, 0, 200, 200, 0x111318);
    canvas.disc(100, 100, 81, 0x263A44);
    canvas.disc(100, 100, 79, 0x111318);
    canvas.line(100, 4, 100, 10, 1.5f, 0x3DD68C);
    canvas.line(100, 100, 100 - 80 * side, 100 - 80 * up, 6, 0x7CE2FE);
    canvas.disc(100, 100, 9, 0xFFC53D);
    canvas.disc(100, 100, 3, 0x111318);
  }

 private:
  RUNNER_FN void turn_to(float next) {
    angle = wrapped(next);
    const SineCosine rod = sine_cosine(next);
    up = rod.cosine;
    side = rod.sine;
  }
};

using Env = Pendulum;
