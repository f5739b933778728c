// The field of both forms of Pong. Each env includes it in a namespace of its own.
//
// Positions are centres, in pixels from the middle of the field, with y downward. `paddle`, `won`,
// `lost` and `hits` belong to the right side.

template <class Parameters>
struct PongField {
  using Params = Parameters;

  static constexpr float kHalfWidth = 160, kHalfHeight = 120, kRadius = 4;
  static constexpr float kReachX = 140, kReachY = kHalfHeight - kRadius;  // of the ball's centre
  static constexpr float kPaddleSpeed = 8, kServeSpeed = 8, kSpeedUp = 0.5f, kMostSpeed = 16;

  float paddle, opponent;
  float x, y, vx, vy;
  int won, lost, hits;

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {8},
            .observation_low = -1,
            .choices = {3},
            .max_steps = params.max_steps,
            .picture_width = int(2 * kHalfWidth),
            .picture_height = int(2 * kHalfHeight)};
  }

  RUNNER_FN void reset(const Params&, Random& random) {
    paddle = opponent = 0;
    won = lost = hits = 0;
    serve(random);
  }

  // 0 stays, 1 is up and 2 is down.
  static RUNNER_FN float stroke(int action) {
    return kPaddleSpeed * float((action == 2) - (action == 1));
  }

  // Moves both paddles by these distances, and then the ball. The reward is the right side's.
  RUNNER_FN Outcome advance(const Params& params, float right, float left, Random& random) {
    const float half = params.paddle_height / 2, room = kHalfHeight - half;
    paddle = clamped(paddle + right, -room, room);
    opponent = clamped(opponent + left, -room, room);

    x += vx;
    y += vy;
    if (fabsf(y) > kReachY) {
      y = (y > 0 ? 2 : -2) * kReachY - y;
      vy = -vy;
    }
    if (fabsf(x) <= kReachX) return {0, false};

    const bool ours = x > 0;
    const float side = ours ? 1.0f : -1.0f;
    const float slope = (y - (ours ? paddle : opponent)) / (half + kRadius);
    if (fabsf(slope) <= 1) {
      const float speed = smaller(fabsf(vx) + kSpeedUp, kMostSpeed);
      x = 2 * side * kReachX - x;
      vx = -side * speed;
      vy = slope * speed;
      hits += ours;
      return {0, false};
    }
    const int score = ours ? ++lost : ++won;
    serve(random);
    return {-side, score == params.points};
  }

  // The left side sees the field in a mirror, as if it played on the right.
  RUNNER_FN void write_view(const Params& params, bool left, float* out) const {
    out[0] = (left ? opponent : paddle) / kHalfHeight;
    out[1] = (left ? paddle : opponent) / kHalfHeight;
    out[2] = (left ? -x : x) / kHalfWidth;
    out[3] = y / kHalfHeight;
    out[4] = (left ? -vx : vx) / kMostSpeed;
    out[5] = vy / kMostSpeed;
    out[6] = float(left ? lost : won) / float(params.points);
    out[7] = float(left ? won : lost) / float(params.points);
  }

  RUNNER_FN void draw(const Params& params, Canvas& canvas) const {
    constexpr u32 kOurs = 0x7CE2FE, kTheirs = 0xF76B15;
    constexpr float kThickness = 6, kFace = kReachX + kRadius;
    const float height = params.paddle_height, top = kHalfHeight - height / 2;
    canvas.rectangle(0, 0, 2 * kHalfWidth, 2 * kHalfHeight, 0x111318);
    for (float dash = 4; dash < 2 * kHalfHeight; dash += 16) {
      canvas.rectangle(kHalfWidth - 1, dash, 2, 8, 0x363A3F);
    }
    canvas.number(kHalfWidth - 40, 26, 4, u32(lost), 0x8A4318);
    canvas.number(kHalfWidth + 40, 26, 4, u32(won), 0x467B8B);
    canvas.rectangle(kHalfWidth - kFace - kThickness, top + opponent, kThickness, height, kTheirs);
    canvas.rectangle(kHalfWidth + kFace, top + paddle, kThickness, height, kOurs);
    canvas.disc(kHalfWidth + x, kHalfHeight + y, kRadius, 0xF0F0F3);
  }

 private:
  RUNNER_FN void serve(Random& random) {
    x = y = 0;
    vx = random.below(2) ? kServeSpeed : -kServeSpeed;
    vy = random.between(-kServeSpeed / 2, kServeSpeed / 2);
  }
};
