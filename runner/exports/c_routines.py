"""The C functions that an export may call. `$` stands for the start of the file's names."""

# A routine comes after those that it calls.
ROUTINES = {
    "sigmoid": """
static float $sigmoid(float x) { return 1 / (1 + expf(-x)); }
""",
    "linear": """
static void $linear(float *out, const float *in, const float *weights, const float *biases,
    long outputs, long inputs) {
  for (long o = 0; o < outputs; ++o) {
    float sum = biases ? biases[o] : 0;
    for (long i = 0; i < inputs; ++i) sum += weights[o * inputs + i] * in[i];
    out[o] = sum;
  }
}
""",
    "convolve": """
/* Images are [channel][y][x], and weights are [out][in][y][x]. */
static void $convolve(float *out, const float *in, const float *weights, const float *biases,
    long outputs, long inputs, long height, long width, long kernel, long stride) {
  for (long o = 0; o < outputs; ++o) {
    for (long y = 0; y + kernel <= height; y += stride) {
      for (long x = 0; x + kernel <= width; x += stride) {
        const float *weight = weights + o * inputs * kernel * kernel;
        float sum = biases[o];
        for (long i = 0; i < inputs; ++i) {
          for (long row = y; row < y + kernel; ++row) {
            const float *pixels = in + (i * height + row) * width + x;
            for (long column = 0; column < kernel; ++column) sum += *weight++ * pixels[column];
          }
        }
        *out++ = sum;
      }
    }
  }
}
""",
    "planes": """
/* From [frame][pixel][channel] to [frame][channel][pixel]. */
static void $planes(float *out, const float *in, long frames, long pixels, long channels) {
  for (long f = 0; f < frames; ++f) {
    for (long c = 0; c < channels; ++c) {
      for (long p = 0; p < pixels; ++p) *out++ = in[(f * pixels + p) * channels + c];
    }
  }
}
""",
    "mingru": """
/* The gates are the candidate, the update and the output. */
static void $mingru(float *out, float *h, const float *in, const float *gates, long width) {
  for (long i = 0; i < width; ++i) {
    const float c = gates[i], update = $sigmoid(gates[width + i]);
    h[i] = (1 - update) * h[i] + update * (c >= 0 ? c + 0.5f : $sigmoid(c));
    out[i] = in[i] + $sigmoid(gates[2 * width + i]) * (h[i] - in[i]);
  }
}
""",
    "lstm": """
/* The gates are the sum of a and b: input, forget, candidate and output. The state is h, then c. */
static void $lstm(float *out, float *state, const float *a, const float *b, long width) {
  for (long i = 0; i < width; ++i) {
    float gate[4], *c = state + width + i;
    for (long g = 0; g < 4; ++g) gate[g] = a[g * width + i] + b[g * width + i];
    *c = $sigmoid(gate[1]) * *c + $sigmoid(gate[0]) * tanhf(gate[2]);
    out[i] = state[i] = $sigmoid(gate[3]) * tanhf(*c);
  }
}
""",
    "duel": """
/* From advantages [choice][atom] to logits, with the state's own [atom]. */
static void $duel(float *rows, const float *own, long choices, long atoms) {
  for (long a = 0; a < atoms; ++a) {
    float sum = 0;
    for (long c = 0; c < choices; ++c) sum += rows[c * atoms + a];
    for (long c = 0; c < choices; ++c) {
      rows[c * atoms + a] = rows[c * atoms + a] - sum / (float)choices + own[a];
    }
  }
}
""",
    "expect": """
/* Each choice's mean value, from logits [choice][atom]. */
static void $expect(float *out, const float *logits, const float *support, long choices,
    long atoms) {
  for (long c = 0; c < choices; ++c, logits += atoms) {
    float most = logits[0], total = 0, sum = 0;
    for (long a = 0; a < atoms; ++a) most = fmaxf(most, logits[a]);
    for (long a = 0; a < atoms; ++a) total += expf(logits[a] - most);
    for (long a = 0; a < atoms; ++a) sum += expf(logits[a] - most) / total * support[a];
    out[c] = sum;
  }
}
""",
    "best": """
/* The first of the legal choices that have the highest score. */
static int $best(const float *scores, const unsigned char *legal, int choices) {
  int best = -1;
  for (int c = 0; c < choices; ++c) {
    if ((!legal || legal[c]) && (best < 0 || scores[c] > scores[best])) best = c;
  }
  return best < 0 ? 0 : best;
}
""",
}
