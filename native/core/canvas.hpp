// What an env draws on: RGB bytes, [y, x, channel], y downward. Shapes are cut to the picture.
#pragma once

#include "core/base.hpp"

namespace runner {

struct Canvas {
  u8* pixels;
  int width, height;

  // Colours are 0xRRGGBB.
  RUNNER_FN void rectangle(float x, float y, float w, float h, u32 colour) {
    fill(x, y, w, h, colour, [](float, float) { return true; });
  }

  RUNNER_FN void disc(float x, float y, float radius, u32 colour) {
    fill(x - radius, y - radius, 2 * radius, 2 * radius, colour, [=](float px, float py) {
      return (px - x) * (px - x) + (py - y) * (py - y) <= radius * radius;
    });
  }

  // Draws a line with round ends.
  RUNNER_FN void line(float x0, float y0, float x1, float y1, float radius, u32 colour) {
    const float dx = x1 - x0, dy = y1 - y0, square = larger(dx * dx + dy * dy, 1e-12f);
    fill(smaller(x0, x1) - radius, smaller(y0, y1) - radius, larger(dx, -dx) + 2 * radius,
         larger(dy, -dy) + 2 * radius, colour, [=](float px, float py) {
           const float along = clamped(((px - x0) * dx + (py - y0) * dy) / square, 0.0f, 1.0f);
           const float ex = px - x0 - along * dx, ey = py - y0 - along * dy;
           return ex * ex + ey * ey <= radius * radius;
         });
  }

  // Draws a number centred on (x, y), in digits of 3 by 5 dots.
  RUNNER_FN void number(float x, float y, float dot, u32 value, u32 colour) {
    // An octal digit is a row of dots.
    constexpr u32 kShapes[] = {075557, 026227, 071747, 071717, 055711,
                               074717, 074757, 071111, 075757, 075717};
    int digits = 1;
    for (u32 rest = value / 10; rest; rest /= 10) ++digits;
    float right = x + dot * (2 * float(digits) - 0.5f);
    for (; digits > 0; --digits, value /= 10, right -= 4 * dot) {
      for (int bit = 0; bit < 15; ++bit) {
        if (!(kShapes[value % 10] >> bit & 1)) continue;
        rectangle(right - dot * float(bit % 3 + 1), y + dot * (1.5f - float(bit / 3)), dot, dot,
                  colour);
      }
    }
  }

 private:
  static RUNNER_FN int pixel(float position, int size) {
    return position > 0 ? int(smaller(position + 0.5f, float(size))) : 0;
  }

  template <class Inside>
  RUNNER_FN void fill(float x, float y, float w, float h, u32 colour, Inside inside) {
    for (int row = pixel(y, height); row < pixel(y + h, height); ++row) {
      for (int column = pixel(x, width); column < pixel(x + w, width); ++column) {
        if (!inside(float(column) + 0.5f, float(row) + 0.5f)) continue;
        u8* out = pixels + 3 * (i64(row) * width + column);
        out[0] = u8(colour >> 16);
        out[1] = u8(colour >> 8);
        out[2] = u8(colour);
      }
    }
  }
};

}  // namespace runner
