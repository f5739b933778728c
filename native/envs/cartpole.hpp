// Keep a pole upright by pushing its cart left or right: Gymnasium's CartPole-v1.
#include "core/prelude.hpp"

using namespace runner;

struct CartPole {
  static constexpr float kSeconds = 0.02f, kTrack = 2.4f, kMostAngle = 12 * kPi / 180;
  // Far beyond what the defaults reach. It bounds the observation under any parameters.
  static constexpr float kMostSpeed = 100;

  struct Params {
    float gravity = 9.8f, force = 10, cart_mass = 1, pole_mass = 0.1f, pole_length = 1;
    int max_steps = 500;

    template <class Field>
    void fields(Field field) {
      field("gravity", gravity, 0, 100);
      field("force", force, 0, 1000);
      field("cart_mass", cart_mass, 0.01, 100);
      field("pole_mass", pole_mass, 0, 100);
      field("pole_length", pole_length, 0.01, 100);
      field("max_steps", max_steps, 1, 1e9);
    }
  };

  float position, speed, angle, spin;  // the angle is from upright, to the right

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {4},
            .observation_low = -kMostSpeed,
            .observation_high = kMostSpeed,
            .choices = {2},
            .max_steps = params.max_steps,
            .picture_width = 400,
            .picture_height = 160};
  }

  RUNNER_FN void reset(const Params&, Random& random) {
    position = random.between(-0.05f, 0.05f);
    speed = random.between(-0.05f, 0.05f);
    angle = random.between(-0.05f, 0.05f);
    spin = random.between(-0.05f, 0.05f);
  }

  // A uniform rod of mass m and half-length h, by explicit Euler. With M the mass of both:
  //   M x'' + m h cos(a) a'' = force + m h sin(a) a'^2
  //   cos(a) x'' + 4/3 h a'' = g sin(a)
  RUNNER_FN Outcome step(const Params& params, int action, Random&) {
    const SineCosine pole = nearly_upright(angle);
    const float mass = params.cart_mass + params.pole_mass, reach = params.pole_length * (2.0f / 3);
    const float moment = 0.5f * params.pole_mass * params.pole_length;
    const float push = float(2 * action - 1) * params.force + moment * pole.sine * spin * spin;
    const float fall = params.gravity * pole.sine, coupling = moment * pole.cosine;
    const float scale = kSeconds / (mass * reach - coupling * pole.cosine);

    position += kSeconds * speed;
    angle += kSeconds * spin;
    speed = clamped(speed + scale * (reach * push - coupling * fall), -kMostSpeed, kMostSpeed);
    spin = clamped(spin + scale * (mass * fall - pole.cosine * push), -kMostSpeed, kMostSpeed);
    return {1, fabsf(position) > kTrack || fabsf(angle) > kMostAngle};
  }

  RUNNER_FN void observe(const Params&, float* out) const {
    out[0] = position;
    out[1] = speed;
    out[2] = angle;
    out[3] = spin;
  }

  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    constexpr float kPixels = 70, kEnd = kPixels * kTrack + 22;
    canvas.rectangle(0, 0, 400, 160, 0x111318);
    canvas.rectangle(0, 134, 400, 26, 0x263A44);
    canvas.rectangle(200 - kEnd - 4, 118, 4, 16, 0xE5484D);
    canvas.rectangle(200 + kEnd, 118, 4, 16, 0xE5484D);

    const float x = 200 + kPixels * position, length = kPixels * params.pole_length;
    const SineCosine pole = sine_cosine(angle);
    canvas.line(x - 14, 118, x + 14, 118, 8, 0xFFC53D);
    canvas.disc(x - 12, 129, 5, 0xEDEEF0);
    canvas.disc(x + 12, 129, 5, 0xEDEEF0);
    canvas.line(x, 112, x + length * pole.sine, 112 - length * pole.cosine, 4, 0x7CE2FE);
    canvas.disc(x, 112, 2, 0x111318);
  }

 private:
  // No step starts beyond kMostAngle, and up to there these Taylor series are as exact as a float.
  // sine_cosine() would nearly double the cost of a step.
  static RUNNER_FN SineCosine nearly_upright(float a) {
    const float z = a * a;
    return {a + a * z * (z * (1.0f / 120) - 1.0f / 6),
            1 + z * (z * (1.0f / 24 - z * (1.0f / 720)) - 0.5f)};
  }
};

using Env = CartPole;
