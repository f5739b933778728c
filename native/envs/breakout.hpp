// Breakout. Units are pixels and frames, y points down, and a position is a top-left corner.
// docs/breakout.md has the rules; tests/envs/plain_breakout.py plays them without the shortcuts
// here.
#include "core/prelude.hpp"

using namespace runner;

struct Breakout {
  struct Params {
    int max_steps = 12000;  // a ball can loop for ever

    template <class Field>
    void fields(Field field) {
      field("max_steps", max_steps, 1, 1e9);
    }
  };

  static constexpr int kFramesPerStep = 4;
  static constexpr float kFrameSeconds = 1.0f / 60;
  static constexpr float kWidth = 576, kHeight = 330;
  static constexpr float kPaddleY = 312, kPaddleWidth = 62, kPaddleHeight = 8, kPaddleSpeed = 620;
  static constexpr float kBall = 32, kServeSpeed = 256, kTopSpeed = 448, kNudge = 8.21f;
  static constexpr int kRows = 6, kColumns = 18, kSpareBalls = 5, kWallScore = 432;
  static constexpr float kBrickWidth = 32, kBrickHeight = 12, kBricksY = 50;
  static constexpr int kWinningScore = 2 * kWallScore;

  float paddle_x, paddle_width;
  float x, y, vx, vy;  // the ball
  float speed;         // in pixels a second; the velocity follows it at the next paddle hit
  int served, hits, score, spare_balls;
  u32 bricks[kRows];  // bit c is set where the brick in column c stands

  static RUNNER_FN Spec spec(const Params& params) {
    return {.observation_shape = {10 + kRows * kColumns},
            .observation_low = -1,
            .observation_high = 2,
            .choices = {3},
            .max_steps = params.max_steps,
            .picture_width = int(kWidth),
            .picture_height = int(kHeight)};
  }

  RUNNER_FN void reset(const Params&, Random&) {
    score = 0;
    spare_balls = kSpareBalls;
    build_wall();
    new_ball();
  }

  RUNNER_FN Outcome step(const Params&, int action, Random& random) {
    const float push = float((action == 2) - (action == 1)) * (kPaddleSpeed * kFrameSeconds);
    if (served && flies_free(kFramesPerStep)) {
      for (int frame = 0; frame < kFramesPerStep; ++frame) {
        move_paddle(push);
        fly();
      }
      return {0, false};
    }
    const int score_before = score;
    for (int frame = 0; frame < kFramesPerStep && !over(); ++frame) play_frame(push, random);
    return {float(score - score_before), over()};
  }

  RUNNER_FN void observe(const Params&, float* __restrict out) const {
    out[0] = paddle_x / kWidth;
    out[1] = kPaddleY / kHeight;
    out[2] = x / kWidth;
    out[3] = y / kHeight;
    out[4] = vx / 512;
    out[5] = vy / 512;
    out[6] = float(served) / 5;
    out[7] = float(score) / kWinningScore;
    out[8] = float(spare_balls) / kSpareBalls;
    out[9] = paddle_width / kPaddleWidth;
    // Four flags at a time from a table: a tenth of the work of testing each bit.
    struct Flags {
      float destroyed[4];
    };
    static constexpr Flags kFlags[16] = {{1, 1, 1, 1}, {0, 1, 1, 1}, {1, 0, 1, 1}, {0, 0, 1, 1},
                                         {1, 1, 0, 1}, {0, 1, 0, 1}, {1, 0, 0, 1}, {0, 0, 0, 1},
                                         {1, 1, 1, 0}, {0, 1, 1, 0}, {1, 0, 1, 0}, {0, 0, 1, 0},
                                         {1, 1, 0, 0}, {0, 1, 0, 0}, {1, 0, 0, 0}, {0, 0, 0, 0}};
    for (int row = 0; row < kRows; row += 2) {
      const u64 pair = bricks[row] | u64(bricks[row + 1]) << kColumns;
      for (int bit = 0; bit < 2 * kColumns; bit += 4) {
        const Flags flags = kFlags[pair >> bit & 15];
        for (int i = 0; i < 4; ++i) out[10 + row * kColumns + bit + i] = flags.destroyed[i];
      }
    }
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("won", score == kWinningScore);
    report("balls_lost", kSpareBalls - spare_balls);
  }

  RUNNER_FN void draw(const Params&, Canvas& canvas) const {
    constexpr u32 kColours[kRows] = {0xE5484D, 0xF76B15, 0xFFC53D, 0x46A758, 0x00A2C7, 0x6E56CF};
    canvas.rectangle(0, 0, kWidth, kHeight, 0x111318);
    for (int row = 0; row < kRows; ++row) {
      for (int column = 0; column < kColumns; ++column) {
        if (!(bricks[row] >> column & 1)) continue;
        canvas.rectangle(brick_x(column) + 1, brick_y(row) + 1, kBrickWidth - 2, kBrickHeight - 2,
                         kColours[row]);
      }
    }
    for (int ball = 0; ball < spare_balls; ++ball) {
      canvas.disc(12 + 14 * float(ball), 14, 4, 0x8B8D98);
    }
    canvas.rectangle(0, 0, kWidth * float(score) / kWinningScore, 3, 0xFFC53D);
    canvas.rectangle(paddle_x, kPaddleY, paddle_width, kPaddleHeight, 0x7CE2FE);
    canvas.disc(x + kBall / 2, y + kBall / 2, kBall / 2, 0xF0F0F3);
  }

 private:
  enum Thing { kNothing, kBrick, kSideWall, kCeiling, kPaddle };

  struct Contact {
    Thing thing = kNothing;
    float time = 2, overlap = 0;
    bool sideways = false;
    float stop = 0;  // the ball's position at the contact, across the face
    int row = 0, column = 0;
  };

  // The bricks that the ball may touch; a range is empty where its last is below its first.
  struct Reach {
    int first_row, last_row, first_column, last_column;
  };

  // Widens the ball's path in the shortcuts, by far more than any rounding.
  static constexpr float kMargin = 0.01f;

  static RUNNER_FN float brick_x(int column) { return kBrickWidth * float(column); }
  static RUNNER_FN float brick_y(int row) { return kBricksY + kBrickHeight * float(row); }

  RUNNER_FN bool over() const { return spare_balls < 0 || score == kWinningScore; }

  RUNNER_FN void build_wall() {
    for (u32& row : bricks) row = (1u << kColumns) - 1;
  }

  RUNNER_FN void new_ball() {
    paddle_x = 257;
    paddle_width = kPaddleWidth;
    x = 272;
    y = 135;
    vx = vy = 0;
    speed = kServeSpeed;
    served = hits = 0;
  }

  RUNNER_FN void move_paddle(float push) {
    paddle_x = clamped(paddle_x + push, 0.0f, kWidth - paddle_width);
  }

  RUNNER_FN void fly() {
    x += vx;
    y += vy;
  }

  RUNNER_FN void launch(float angle, float downward) {
    vx = sine(angle) * speed * kFrameSeconds;
    vy = downward * cosine(angle) * speed * kFrameSeconds;
  }

  // The box that the ball sweeps in some frames, if it hits nothing.
  struct Box {
    float left, right, top, bottom;
  };

  RUNNER_FN Box path(float frames) const {
    const float to_x = x + frames * vx, to_y = y + frames * vy;
    return {smaller(x, to_x) - kMargin, larger(x, to_x) + (kBall + kMargin),
            smaller(y, to_y) - kMargin, larger(y, to_y) + (kBall + kMargin)};
  }

  static RUNNER_FN Reach reach(const Box& box) {
    // Shifted by 16 cells, so that the conversion rounds down on the whole field.
    const auto cell = [](float position, float size) {
      return int(position * (1 / size) + 16) - 16;
    };
    return {larger(cell(box.top - kBricksY, kBrickHeight), 0),
            smaller(cell(box.bottom - kBricksY, kBrickHeight), kRows - 1),
            larger(cell(box.left, kBrickWidth), 0),
            smaller(cell(box.right, kBrickWidth), kColumns - 1)};
  }

  // True where the ball is sure to touch nothing, and not be lost, in the next frames.
  RUNNER_FN bool flies_free(float frames) const {
    const Box box = path(frames);
    if (box.left <= 0 || box.right >= kWidth || box.top <= 0 || box.bottom >= kPaddleY) {
      return false;
    }
    if (box.top > brick_y(kRows)) return true;
    const Reach nearby = reach(box);
    u32 standing = 0;
    for (int row = 0; row < kRows; ++row) {
      standing |= bricks[row] & -u32((row >= nearby.first_row) & (row <= nearby.last_row));
    }
    return (standing & ((2u << nearby.last_column) - 1)) >> nearby.first_column == 0;
  }

  // Tries a face that the ball would touch at `stop`, and that spans `length` from `start`.
  template <bool kSideways>
  RUNNER_FN void sweep(Contact& best, Thing thing, float stop, float start, float length,
                       int row = 0, int column = 0) const {
    const float time = kSideways ? (stop - x) / vx : (stop - y) / vy;
    if (!(time > 0 && time <= 1)) return;
    const float along = kSideways ? y + vy * time : x + vx * time;
    const float overlap = smaller(start + length, along + kBall) - larger(start, along);
    if (overlap > 0 && (time < best.time || (time == best.time && overlap > best.overlap))) {
      best = {thing, time, overlap, kSideways, stop, row, column};
    }
  }

  RUNNER_FN Contact first_contact() const {
    Contact best;
    const Box box = path(1);
    if (box.top <= brick_y(kRows)) {
      const Reach nearby = reach(box);
      for (int row = nearby.first_row; row <= nearby.last_row; ++row) {
        for (int column = nearby.first_column; column <= nearby.last_column; ++column) {
          if (!(bricks[row] >> column & 1)) continue;
          const float left = brick_x(column), top = brick_y(row);
          if (vx != 0) {
            const float stop = left + (vx > 0 ? -kBall : kBrickWidth);
            sweep<true>(best, kBrick, stop, top, kBrickHeight, row, column);
          }
          const float stop = top + (vy > 0 ? -kBall : kBrickHeight);
          sweep<false>(best, kBrick, stop, left, kBrickWidth, row, column);
        }
      }
    }
    if (box.left <= 0 && vx < 0) sweep<true>(best, kSideWall, 0, 0, kHeight);
    if (box.right >= kWidth && vx > 0) sweep<true>(best, kSideWall, kWidth - kBall, 0, kHeight);
    if (box.top <= 0 && vy < 0) sweep<false>(best, kCeiling, 0, 0, kWidth);
    if (box.bottom >= kPaddleY && vy > 0) {
      sweep<false>(best, kPaddle, kPaddleY - kBall, paddle_x, paddle_width);
    }
    return best;
  }

  RUNNER_FN void hit_paddle() {
    launch(kPi / 2 * ((x + kBall / 2 - paddle_x) / paddle_width - 0.5f), -1);
    if (++hits % 4 == 0 && speed < kTopSpeed) speed += 64;
    if (score == kWallScore) build_wall();
  }

  RUNNER_FN void bounce(const Contact& contact) {
    if (contact.sideways) {
      x = contact.stop;
      y += vy * contact.time;
      vx = -vx;
    } else {
      x += vx * contact.time;
      y = contact.stop;
      vy = -vy;
    }
    if (contact.thing == kCeiling) paddle_width = kPaddleWidth / 2;
    if (contact.thing == kBrick) {
      bricks[contact.row] &= ~(1u << contact.column);
      score += 7 - 3 * (contact.row / 2);
      if (contact.row < 3) speed = kTopSpeed;
    }
  }

  RUNNER_FN void play_frame(float push, Random& random) {
    if (served) {
      move_paddle(push);
    } else {
      served = 1;
      launch(random.below(2) ? kPi / 3.25f : -kPi / 3.25f, 1);
    }
    if (x < 0) x += kNudge;
    if (x > kWidth) x -= kNudge;
    if (y < 0) y += kNudge;

    const Contact contact = first_contact();
    if (contact.thing == kNothing) {
      fly();
    } else if (contact.thing == kPaddle) {
      hit_paddle();
    } else {
      bounce(contact);
    }
    if (y >= kPaddleY + kPaddleHeight) {
      --spare_balls;
      new_ball();
    }
  }
};

using Env = Breakout;
