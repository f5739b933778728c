// The picture that both mountain cars share. No `#pragma once`: each env has its own namespace.
static RUNNER_FN void draw_car_on_hill(Canvas& canvas, float position, float left, float goal) {
  constexpr float kHill = 0.45f, kPixels = 175, kMargin = 22;
  const auto column_of = [=](float x) { return kMargin + kPixels * (x - left); };
  const auto row_of = [=](float x) { return 138 - kPixels * kHill * sine_cosine(3 * x).sine; };
  canvas.rectangle(0, 0, 360, 240, 0x111318);
  for (int column = 0; column < 360; ++column) {
    const float top = row_of(left + (float(column) + 0.5f - kMargin) / kPixels);
    canvas.rectangle(float(column), top, 1, 240, 0x263A44);
    canvas.rectangle(float(column), top, 1, 3, 0x5B7C8A);
  }
  const float flag_x = column_of(goal), flag_y = row_of(goal);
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
