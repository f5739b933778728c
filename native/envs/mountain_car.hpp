// Rock a car out of a valley that it is too weak to climb: Gymnasium's MountainCar-v0.
#include "core/prelude.hpp"

using namespace runner;

struct MountainCar {
  static constexpr float kLeft = -1.2f, kRight = 0.6f, kGoal = 0.5f, kMostSpeed = 0.07f;

  struct Params {
    float force = 0.001f, gravity = 0.0025f;
    int max_steps = 200;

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
            .choices = {3},
            .max_steps = params.max_steps,
            .picture_width = 360,
            .picture_height = 240};
  }

  RUNNER_FN void reset(const Params&, Random& random) {
    position = random.between(-0.6f, -0.4f);
    speed = 0;
  }

  // The actions are left, coast and right.
  RUNNER_FN Outcome step(const Params& params, int action, Random&) {
    const float slope = sine_cosine(3 * position).cosine;
    speed = clamped(speed + (float(action - 1) * params.force - slope * params.gravity),
                    -kMostSpeed, kMostSpeed);
    position = clamped(position + speed, kLeft, kRight);
    if (position == kLeft) speed = larger(speed, 0.0f);
    return {-1, arrived()};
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
    canvas.rectangle(0, 0, 360, 240, 0x111318);
    for (int column = 0; column < 360; ++column) {
      const float top = row_of(kLeft + (float(column) + 0.5f - kMargin) / kPixels);
      canvas.rectangle(float(column), top, 1, 240, 0x263A44);
      canvas.rectangle(float(column), top, 1, 3, 0x5B7C8A);
    }
    const float flag_x = column_of(kGoal), flag_y = row_of(kGoal);
    canvas.line(flag_x, flag_y, flag_x, flag_y - 34, 1, 0xEDEEF0);
    canvas.rectangle(flag_x + 1, flag_y - 35, 16, 11, 0x3DD68C);

    const float rise = 3 * kHill * sine_cosine(3 * position).cosine;
    const float dx = 1 / sqrtf(1 + rise * rise), dy = -rise * dx;
    const float x = column_of(position), y = row_of(position);
    const auto part = [&](float back, float front, float height, float radius, u32 colour) {
      canvas.line(x + back * dx + height * dy, y + back * dy - height * dx,
                  x + front * dx + height * dy, y + front * dy - height * dx, radius, colour);
    };
    part(-5, 2, 15, 5, 0x4A9FBA);
    part(-11, 11, 10, 4.5f, 0x7CE2FE);
    part(-8, -8, 4, 4, 0xFFC53D);
    part(8, 8, 4, 4, 0xFFC53D);
  }

 private:
  static constexpr float kHill = 0.45f, kPixels = 175, kMargin = 22;

  static RUNNER_FN float column_of(float place) { return kMargin + kPixels * (place - kLeft); }
  static RUNNER_FN float row_of(float place) {
    return 138 - kPixels * kHill * sine_cosine(3 * place).sine;
  }

  RUNNER_FN bool arrived() const { return position >= kGoal && speed >= 0; }
};

using Env = MountainCar;
