// Balance a chain of rods on a cart, or swing it up first. docs/control.md has the rules.
#include "core/prelude.hpp"

using namespace runner;

struct Chain {
  static constexpr int kMostLinks = 6;
  static constexpr float kUpright = 0.93969262f;  // the cosine of 20 degrees
  // It keeps the state finite where the parameters are too stiff for the substeps.
  static constexpr float kMostSpeed = 200;

  struct Params {
    int links = 2;
    int swing_up = 1;  // 0: the chain starts upright, and the episode ends when it falls
    float gravity = 9.81f, force = 20;
    float cart_mass = 1, link_mass = 0.1f, link_length = 0.5f;
    float cart_friction = 0.1f, joint_friction = 0.0005f;  // viscous
    float track = 3;                                       // from the middle to each end
    float start_spread = 0.01f;
    int substeps = 2, max_steps = 500;
    float step_seconds = 0.02f;
    // These are for curricula. At 0, they do nothing.
    float upright_share = 0, assist = 0;
    float angle_cost = 0, position_cost = 0, action_cost = 0;

    template <class Field>
    void fields(Field field) {
      field("links", links, 1, kMostLinks);
      field("swing_up", swing_up, 0, 1);
      field("gravity", gravity, 0, 100);
      field("force", force, 0, 1000);
      field("cart_mass", cart_mass, 0.1, 100);
      field("link_mass", link_mass, 0.01, 10);
      field("link_length", link_length, 0.05, 10);
      field("cart_friction", cart_friction, 0, 100);
      field("joint_friction", joint_friction, 0, 1);
      field("track", track, 0.1, 100);
      field("start_spread", start_spread, 0, 4);
      field("substeps", substeps, 1, 64);
      field("max_steps", max_steps, 1, 1e9);
      field("step_seconds", step_seconds, 0.001, 0.1);
      field("upright_share", upright_share, 0, 1);
      field("assist", assist, 0, 100);
      field("angle_cost", angle_cost, 0, 1e9);
      field("position_cost", position_cost, 0, 1e9);
      field("action_cost", action_cost, 0, 1e9);
    }
  };

  // Entry 0 is the cart's. The links follow from the cart outward, each by its angle from upright,
  // to the right.
  struct Motion {
    float place[kMostLinks + 1], speed[kMostLinks + 1];
  };

  Motion motion;
  SineCosine rods[kMostLinks + 1];  // of those angles
  int hold, longest_hold;           // consecutive steps with every link upright
  bool held;

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {2 + 3 * params.links},
            .observation_low = -kMostSpeed,
            .observation_high = kMostSpeed,
            .controls = 1,
            .max_steps = params.max_steps,
            .picture_width = 480,
            .picture_height = 280};
  }

  RUNNER_FN void reset(const Params& params, Random& random) {
    // A share of 0 draws no number, so that it leaves a seed's start states as they are.
    const bool upright = !params.swing_up ||
                         (params.upright_share > 0 && random.between(0, 1) < params.upright_share);
    for (int i = 0; i <= params.links; ++i) {
      motion.place[i] = random.between(-params.start_spread, params.start_spread);
      motion.speed[i] = random.between(-params.start_spread, params.start_spread);
      if (i && !upright) motion.place[i] += kPi;
      if (i) rods[i] = sine_cosine(motion.place[i]);
    }
    hold = longest_hold = 0;
    held = false;
  }

  RUNNER_FN Outcome step(const Params& params, const float* action, Random&) {
    for (int i = 0; i < params.substeps; ++i) {
      advance(params, action[0] * params.force, params.step_seconds / float(params.substeps));
    }

    float height = 0, whirl = 0;
    float cost = params.position_cost * motion.place[0] * motion.place[0] +
                 params.action_cost * action[0] * action[0];
    bool upright = true;
    for (int i = 1; i <= params.links; ++i) {
      motion.place[i] = wrapped(motion.place[i]);
      height += (1 + rods[i].cosine) / float(2 * params.links);
      whirl += motion.speed[i] * motion.speed[i] / float(params.links);
      cost += params.angle_cost * motion.place[i] * motion.place[i];
      upright &= rods[i].cosine > kUpright;
    }
    const float offset = motion.place[0] / params.track;
    if (fabsf(offset) > 1 || !(upright || params.swing_up)) return {0, true};
    if (upright && params.assist > 0) shrink(params, 1 / (1 + params.assist * params.step_seconds));

    // Half of the reward is given only for lengthening the longest hold, so that no amount of
    // swinging through the top can add up to a high return.
    hold = upright ? hold + 1 : 0;
    const bool record = hold > longest_hold;
    longest_hold += record;
    held = 2 * longest_hold >= params.max_steps;
    const float centred = 1 - 0.5f * offset * offset, calm = 0.5f + 0.5f / (1 + whirl / 25);
    return {0.5f * (height * height * centred * calm + float(record)) - cost, false};
  }

  RUNNER_FN void observe(const Params& params, float* out) const {
    *out++ = motion.place[0];
    *out++ = motion.speed[0];
    for (int i = 1; i <= params.links; ++i) {
      out[i - 1] = rods[i].sine;
      out[i - 1 + params.links] = rods[i].cosine;
      out[i - 1 + 2 * params.links] = motion.speed[i];
    }
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("held", held);
    report("longest_hold", longest_hold);
  }

  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    const float rail = params.swing_up ? 140.0f : 240.0f;
    const float pixels =
        smaller(210 / params.track, (rail - 12) / (float(params.links) * params.link_length));
    const float end = pixels * params.track + 20, length = pixels * params.link_length;
    canvas.rectangle(0, 0, 480, 280, 0x111318);
    canvas.line(240 - end, rail, 240 + end, rail, 2, 0x263A44);
    canvas.line(240 - end, rail - 8, 240 - end, rail + 8, 2, 0xE5484D);
    canvas.line(240 + end, rail - 8, 240 + end, rail + 8, 2, 0xE5484D);

    float x = 240 + pixels * motion.place[0], y = rail;
    canvas.line(x - 11, y, x + 11, y, 7, 0xFFC53D);
    for (int i = 1; i <= params.links; ++i) {
      const float tip_x = x + length * rods[i].sine, tip_y = y - length * rods[i].cosine;
      canvas.line(x, y, tip_x, tip_y, 3, rods[i].cosine > kUpright ? 0x3DD68C : 0x7CE2FE);
      canvas.disc(x, y, 4, 0xEDEEF0);
      canvas.disc(x, y, 1.5f, 0x111318);
      x = tip_x;
      y = tip_y;
    }
  }

 private:
  // Scaling the whole state slows the growth of every mode by the same rate, and keeps its shape.
  RUNNER_FN void shrink(const Params& params, float factor) {
    for (int i = 0; i <= params.links; ++i) {
      motion.place[i] *= factor;
      motion.speed[i] *= factor;
      if (i) rods[i] = sine_cosine(motion.place[i]);
    }
  }

  // One step of fourth-order Runge-Kutta.
  RUNNER_FN void advance(const Params& params, float force, float seconds) {
    const Motion start = motion;
    Motion mean{};
    for (int stage = 0; stage < 4; ++stage) {
      float accelerations[kMostLinks + 1];
      accelerate(params, force, accelerations);
      const float weight = stage == 0 || stage == 3 ? 1.0f / 6 : 1.0f / 3;
      const float ahead = stage < 2 ? seconds / 2 : seconds;
      for (int i = 0; i <= params.links; ++i) {
        mean.place[i] += weight * motion.speed[i];
        mean.speed[i] += weight * accelerations[i];
        const float speed = stage < 3 ? motion.speed[i] : mean.place[i];
        const float acceleration = stage < 3 ? accelerations[i] : mean.speed[i];
        motion.place[i] = start.place[i] + ahead * speed;
        motion.speed[i] = clamped(start.speed[i] + ahead * acceleration, -kMostSpeed, kMostSpeed);
        if (i) rods[i] = sine_cosine(motion.place[i]);
      }
    }
  }

  // Featherstone's articulated-body method, for uniform rods in a plane. To give a joint the
  // acceleration a takes the force link_mass (A a + b) on all that lies beyond it. A and b are
  // built from the tip inward; the accelerations then follow outward. Gravity is the rail rising at
  // g.
  RUNNER_FN void accelerate(const Params& params, float force, float* out) const {
    const float per_length = 1 / params.link_length;
    const float drag = params.joint_friction * per_length / params.link_mass;
    float axx = 0, axy = 0, ayy = 0, bx = 0, by = 0, outer_drag = 0;
    // Across its rod, a link's tip accelerates by bias - (x, y) . a, relative to its joint.
    struct {
      float bias, x, y;
    } swings[kMostLinks + 1];
    for (int i = params.links; i > 0; --i) {
      const float s = rods[i].sine, c = rods[i].cosine, spin = motion.speed[i];
      const float inward = params.link_length * spin * spin;
      const float inner_drag = drag * (spin - (i > 1 ? motion.speed[i - 1] : 0));
      bx -= inward * (axx * s + axy * c);
      by -= inward * (axy * s + ayy * c);
      const float hx = (axx + 0.5f) * c - axy * s, hy = axy * c - (ayy + 0.5f) * s;
      const float inverse = 1 / (hx * c - hy * s - 1.0f / 6);
      const float bias = inverse * (outer_drag - inner_drag - bx * c + by * s);
      swings[i] = {bias, inverse * hx, inverse * hy};
      axx += 1 - hx * swings[i].x;
      axy -= hx * swings[i].y;
      ayy += 1 - hy * swings[i].y;
      bx += hx * bias - 0.5f * inward * s;
      by += hy * bias - 0.5f * inward * c;
      outer_drag = inner_drag;
    }

    float ay = params.gravity;
    float ax =
        (force - params.cart_friction * motion.speed[0] - params.link_mass * (axy * ay + bx)) /
        (params.cart_mass + params.link_mass * axx);
    out[0] = ax;
    for (int i = 1; i <= params.links; ++i) {
      const float across = swings[i].bias - swings[i].x * ax - swings[i].y * ay;
      const float inward = params.link_length * motion.speed[i] * motion.speed[i];
      ax += across * rods[i].cosine - inward * rods[i].sine;
      ay -= across * rods[i].sine + inward * rods[i].cosine;
      out[i] = across * per_length;
    }
  }
};

using Env = Chain;
