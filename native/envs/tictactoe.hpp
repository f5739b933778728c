// Tic-tac-toe for two players who take turns. Cells are numbered row by row, from the top left.
#include "core/prelude.hpp"

using namespace runner;

struct TicTacToe {
  static constexpr int kCell = 80;
  static constexpr u32 kFull = 0777;  // an octal digit is a row

  struct Params {
    template <class Field>
    void fields(Field) {}
  };

  u32 marks[2];       // a bit for each cell
  int mover, winner;  // the winner is -1 until there is one

  static RUNNER_FN Spec spec(const Params&) {
    return {.observation_shape = {3, 3, 2},
            .observation_bytes = true,
            .choices = {9},
            .masked = true,
            .agents = 2,
            .max_steps = 9,  // the ninth move always terminates
            .picture_width = 3 * kCell,
            .picture_height = 3 * kCell,
            .turn_based = true};
  }

  RUNNER_FN void reset(const Params&, Random&) {
    marks[0] = marks[1] = 0;
    mover = 0;
    winner = -1;
  }

  RUNNER_FN int to_move(const Params&) const { return mover; }

  // Choosing a cell that is taken loses the game.
  RUNNER_FN bool step(const Params&, Choices actions, float* rewards, Random&) {
    const u32 cell = 1u << actions(mover) & ~taken();
    marks[mover] |= cell;
    winner = !cell ? 1 - mover : has_line(marks[mover]) ? mover : -1;
    mover = 1 - mover;
    if (winner >= 0) rewards[winner] = 1, rewards[1 - winner] = -1;
    return winner >= 0 || taken() == kFull;
  }

  RUNNER_FN void observe(const Params&, int player, u8* out) const {
    for (int cell = 0; cell < 9; ++cell) {
      out[2 * cell] = marks[player] >> cell & 1;
      out[2 * cell + 1] = marks[1 - player] >> cell & 1;
    }
  }

  RUNNER_FN void mask(const Params&, int, bool* legal) const {
    for (int cell = 0; cell < 9; ++cell) legal[cell] = !(taken() >> cell & 1);
  }

  template <class Report>
  RUNNER_FN void statistics(Report report) const {
    report("won_by_first", winner == 0);
  }

  RUNNER_FN void draw(const Params&, Canvas& canvas) const {
    constexpr u32 kGround = 0x111318;
    canvas.rectangle(0, 0, 3 * kCell, 3 * kCell, 0x363A3F);
    for (int cell = 0; cell < 9; ++cell) {
      const float x = kCell * (float(cell % 3) + 0.5f), y = kCell * (float(cell / 3) + 0.5f);
      canvas.rectangle(x - 38, y - 38, 76, 76, kGround);
      if (marks[0] >> cell & 1) {
        canvas.line(x - 20, y - 20, x + 20, y + 20, 4, 0xFFC53D);
        canvas.line(x - 20, y + 20, x + 20, y - 20, 4, 0xFFC53D);
      } else if (marks[1] >> cell & 1) {
        canvas.disc(x, y, 26, 0x7CE2FE);
        canvas.disc(x, y, 18, kGround);
      }
    }
  }

 private:
  RUNNER_FN u32 taken() const { return marks[0] | marks[1]; }

  static RUNNER_FN bool has_line(u32 cells) {
    constexpr u32 kLines[] = {0007, 0070, 0700, 0111, 0222, 0444, 0421, 0124};
    for (const u32 line : kLines) {
      if ((cells & line) == line) return true;
    }
    return false;
  }
};

using Env = TicTacToe;
