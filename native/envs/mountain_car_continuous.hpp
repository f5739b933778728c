// Rock a car out of a valley, with a cost for force: Gymnasium's MountainCarContinuous-v0.
#include "core/prelude.hpp"

using namespace runner;

#include "envs/drawing/car_on_hill.hpp"

struct MountainCarContinuous {
  static constexpr float kLeft = -1.2f, kRight = 0.6f, kGoal = 0.45f, kMostSpeed = 0.07f;

  struct Params {
    float force = 0.0015f, gravity = 0.0025f;
    int max_steps = 999;

    template <class Field>
    void fields(Field field) {
      field("force", force, 0, 1);
      field("gravity", gravity, 0, 1);
      field("max_steps", max_steps, 1, 1e9);
    }
  };

  float position, speed;

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {2},
            .observation_low = kLeft,
            .observation_high = kRight,
            .controls = 1,
            .max_steps = params.max_steps,
            .picture_width = 360,
            .picture_height = 240};
  }

  RUNNER_FN void reset(const Params&, Random& random) {
    position = random.between(-0.6f, -0.4f);
    speed = 0;
  }

  RUNNER_FN Outcome step(const Params& params, const float* action, Random&) {
    const float push = action[0];
    const float slope = sine_cosine(3 * position).cosine;
    speed =
        clamped(speed + (push * params.force - slope * params.gravity), -kMostSpeed, kMostSpeed);
    position = clamped(position + speed, kLeft, kRight);
    if (position == kLeft) speed = larger(speed, 0.0f);
    return {100 * float(arrived()) - 0.1f * push * push, arrived()};
  }

  RUNNER_FN void observe(const Params&, float* out) const {
    out[0] = position;
    out[1] = speed;
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("arrived", arrived());
  }

  RUNNER_FN void draw(const Params&, Canvas& canvas) const {
    draw_car_on_hill(canvas, position, kLeft, kGoal);
  }

 private:
  RUNNER_FN bool arrived() const { return position >= kGoal && speed >= 0; }
};

using Env = MountainCarContinuous;
