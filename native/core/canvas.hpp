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
