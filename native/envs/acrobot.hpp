// Swing two links above a line with a motor at the elbow alone: Gymnasium's Acrobot-v1.
#include "core/prelude.hpp"

using namespace runner;

struct Acrobot {
  static constexpr float kSeconds = 0.2f, kMostShoulderSpeed = 4 * kPi, kMostElbowSpeed = 9 * kPi;

  struct Params {
    float gravity = 9.8f, torque = 1;
    float goal_height = 1;  // of the tip above the shoulder, in links
    int max_steps = 500;

    template <class Field>
    void fields(Field field) {
      field("gravity", gravity, 0, 30);
      field("torque", torque, 0, 30);
      field("goal_height", goal_height, -2, 2);
      field("max_steps", max_steps, 1, 1e9);
    }
  };

  // The shoulder's angle is from hanging, and the elbow's from straight.
  struct Motion {
    float shoulder, elbow, shoulder_speed, elbow_speed;

    RUNNER_FN Motion plus(float seconds, const Motion& rate) const {
      return {shoulder + seconds * rate.shoulder, elbow + seconds * rate.elbow,
              shoulder_speed + seconds * rate.shoulder_speed,
              elbow_speed + seconds * rate.elbow_speed};
    }
  };

  struct Pose {
    SineCosine shoulder, elbow;

    // The sine and cosine of the second link's angle from hanging.
    RUNNER_FN float sine() const {
      return shoulder.sine * elbow.cosine + shoulder.cosine * elbow.sine;
    }
    RUNNER_FN float cosine() const {
      return shoulder.cosine * elbow.cosine - shoulder.sine * elbow.sine;
    }
  };

  Motion motion;
  Pose pose;

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {6},
            .observation_low = -kMostElbowSpeed,
            .observation_high = kMostElbowSpeed,
            .choices = {3},
            .max_steps = params.max_steps,
            .picture_width = 240,
            .picture_height = 240};
  }

  RUNNER_FN void reset(const Params&, Random& random) {
    motion = {random.between(-0.1f, 0.1f), random.between(-0.1f, 0.1f), random.between(-0.1f, 0.1f),
              random.between(-0.1f, 0.1f)};
    pose = pose_of(motion);
  }

  // One step of fourth-order Runge-Kutta.
  RUNNER_FN Outcome step(const Params& params, int action, Random&) {
    const float torque = float(action - 1) * params.torque;
    Motion rate = rate_of(motion, pose, params.gravity, torque);
    Motion next = motion.plus(kSeconds / 6, rate);
    for (int stage = 1; stage < 4; ++stage) {
      const Motion trial = motion.plus(stage < 3 ? kSeconds / 2 : kSeconds, rate);
      rate = rate_of(trial, pose_of(trial), params.gravity, torque);
      next = next.plus(stage < 3 ? kSeconds / 3 : kSeconds / 6, rate);
    }
    motion = {wrapped(next.shoulder), wrapped(next.elbow),
              clamped(next.shoulder_speed, -kMostShoulderSpeed, kMostShoulderSpeed),
              clamped(next.elbow_speed, -kMostElbowSpeed, kMostElbowSpeed)};
    pose = pose_of(motion);
    const bool above = -pose.shoulder.cosine - pose.cosine() > params.goal_height;
    return {float(above) - 1, above};
  }

  RUNNER_FN void observe(const Params&, float* out) const {
    out[0] = pose.shoulder.cosine;
    out[1] = pose.shoulder.sine;
    out[2] = pose.elbow.cosine;
    out[3] = pose.elbow.sine;
    out[4] = motion.shoulder_speed;
    out[5] = motion.elbow_speed;
  }

  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    constexpr float kPixels = 54;
    canvas.rectangle(0, 0, 240, 240, 0x111318);
    for (int dash = 0; dash < 15; ++dash) {
      canvas.rectangle(float(16 * dash + 3), 119 - kPixels * params.goal_height, 10, 2, 0x3DD68C);
    }
    const float x = 120 + kPixels * pose.shoulder.sine, y = 120 + kPixels * pose.shoulder.cosine;
    canvas.disc(120, 120, 11, 0x263A44);
    canvas.line(120, 120, x, y, 5, 0x4A9FBA);
    canvas.line(x, y, x + kPixels * pose.sine(), y + kPixels * pose.cosine(), 5, 0x7CE2FE);
    canvas.disc(120, 120, 2, 0x111318);
    canvas.disc(x, y, 7, 0xFFC53D);
    canvas.disc(x, y, 2, 0x111318);
  }

 private:
  static RUNNER_FN Pose pose_of(const Motion& at) {
    return {sine_cosine(at.shoulder), sine_cosine(at.elbow)};
  }

  // Each link has unit mass and length, and a unit moment of inertia about its middle. The mass
  // matrix is then [[whole, shared], [shared, kOuter]].
  static RUNNER_FN Motion rate_of(const Motion& at, const Pose& angles, float gravity,
                                  float torque) {
    constexpr float kOuter = 1.25f;
    const float whole = 3.5f + angles.elbow.cosine, shared = kOuter + 0.5f * angles.elbow.cosine;
    const float bend = 0.5f * angles.elbow.sine, outer_weight = 0.5f * gravity * angles.sine();
    const float on_shoulder = bend * at.elbow_speed * (at.elbow_speed + 2 * at.shoulder_speed) -
                              1.5f * gravity * angles.shoulder.sine - outer_weight;
    const float on_elbow = torque - bend * at.shoulder_speed * at.shoulder_speed - outer_weight;
    const float inverse = 1 / (whole * kOuter - shared * shared);
    return {at.shoulder_speed, at.elbow_speed, inverse * (kOuter * on_shoulder - shared * on_elbow),
            inverse * (whole * on_elbow - shared * on_shoulder)};
  }
};

using Env = Acrobot;
