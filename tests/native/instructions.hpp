// Checks each kind of instruction against plain loops. Part of check_kernels.cpp.
#pragma once

#include "plans.hpp"

template <class T>
void loads_scale_and_stores_convert(Bench& bench, i64 width) {
  const Floats drawn = filled({bench.rows, width}, 0, 200),
               constants = filled({2 * width + 2}, 0, 2);
  constants[2 * width] = 30, constants[2 * width + 1] = 90;
  const Owned<T> x(drawn.shape), copied(drawn.shape);
  for (i64 i = 0; i < x.count; ++i) x[i] = T(drawn[i]);
  const Floats scaled(x.shape), limited(x.shape);
  const Offsets scaling = offsets(0, 2, width);
  bench.run(constants,
            {pass_of({load(0, 0, width), store(1, 0, width), load(0, 1, width, {scaling}),
                      store(2, 1, width), load(0, 2, width, {scaling, offsets(2 * width, 2)}),
                      store(3, 2, width)})},
            {x, copied, scaled, limited});
  for (i64 i = 0; i < x.count; ++i) {
    const T feature = x[bench.row(i / width) * width + i % width];
    const double expected = (double(feature) - constants[i % width]) * constants[width + i % width];
    check(copied[i] == feature, "a stored column");
    check_near(scaled[i], expected, "a scaled load");
    check_near(limited[i], clamped(expected, 30.0, 90.0), "a limited load");
  }
}

struct Formula {
  const char* name;
  i64 operands;
  float low, high;  // of the operands
  double (*exact)(double a, double b, double c);
};

#define FORMULA(name, operands, low, high, result)                                     \
  Formula {                                                                            \
    #name, operands, low, high,                                                        \
        [](double a, [[maybe_unused]] double b, [[maybe_unused]] double c) -> double { \
          return result;                                                               \
        }                                                                              \
  }

double normal_cdf(double x) { return std::erfc(-x / std::sqrt(2.0)) / 2; }

double inverse_erf(double y) {
  double x = 0;
  for (int step = 0; step < 12; ++step) x -= (std::erf(x) - y) * std::exp(x * x) / 1.1283791671;
  return x;
}

const Formula kFormulas[] = {
    FORMULA(copy, 1, -3, 3, a),
    FORMULA(abs, 1, -3, 3, std::abs(a)),
    FORMULA(floor, 1, -3, 3, std::floor(a)),
    FORMULA(round, 1, -3, 3, std::nearbyint(a)),
    FORMULA(sqrt, 1, 0, 9, std::sqrt(a)),
    FORMULA(exp, 1, -9, 9, std::exp(a)),
    FORMULA(expm1, 1, -3, 3, std::expm1(a)),
    FORMULA(log, 1, 0.25f, 9, std::log(a)),
    FORMULA(log1p, 1, -0.75f, 9, std::log1p(a)),
    FORMULA(sin, 1, -9, 9, std::sin(a)),
    FORMULA(cos, 1, -9, 9, std::cos(a)),
    FORMULA(erf, 1, -3, 3, std::erf(a)),
    FORMULA(erfinv, 1, -0.875f, 0.875f, inverse_erf(a)),
    FORMULA(relu, 1, -3, 3, larger(a, 0.0)),
    FORMULA(gelu, 1, -5, 5, normal_cdf(a) * a),
    FORMULA(gelu_slope, 1, -5, 5, normal_cdf(a) + a * std::exp(-a * a / 2) / 2.5066282746),
    FORMULA(sigmoid, 1, -9, 9, 1 / (1 + std::exp(-a))),
    FORMULA(tanh, 1, -9, 9, std::tanh(a)),
    FORMULA(add, 2, -3, 3, a + b),
    FORMULA(subtract, 2, -3, 3, a - b),
    FORMULA(multiply, 2, -3, 3, (a * b)),
    FORMULA(divide, 2, 0.25f, 3, a / b),
    FORMULA(maximum, 2, -3, 3, larger(a, b)),
    FORMULA(minimum, 2, -3, 3, smaller(a, b)),
    FORMULA(less, 2, -3, 3, a < b),
    FORMULA(less_equal, 2, -3, 3, a <= b),
    FORMULA(equal, 2, -3, 3, a == b),
    FORMULA(not_equal, 2, -3, 3, a != b),
    FORMULA(power, 2, 0.25f, 3, std::pow(a, b)),
    FORMULA(atan2, 2, -3, 3, std::atan2(a, b)),
    FORMULA(relu_backward, 2, -3, 3, b > 0 ? a : 0),
    FORMULA(tanh_backward, 2, -1, 1, (1 - b * b) * a),
    FORMULA(sigmoid_backward, 2, 0, 1, (1 - b) * b * a),
    FORMULA(where, 3, -1, 1, a != 0 ? b : c),
    FORMULA(multiply_add, 3, -3, 3, c + a * b),
    FORMULA(lerp, 3, -3, 3, a + c * (b - a)),
    FORMULA(clamp, 3, -3, 3, smaller(larger(a, b), c)),
};
#define COUNT(name, operands) +1
static_assert(std::size(kFormulas) == 0 RUNNER_FUNCTIONS(COUNT), "each function needs a formula");

// Tries each mix of slots and uniform operands. Two wide maps in a row run group by group.
void a_map_matches_its_formula(Bench& bench, const Formula& formula) {
  const i64 mixes = (1 << formula.operands) - (std::string(formula.name) != "copy");
  for (i64 flags = 0; flags < mixes; ++flags) {
    const i64 width = flags % 2 ? 3 : 25;
    const Floats x = filled({bench.rows, 3 * width}, formula.low, formula.high);
    const Floats constants = filled({3 * width}, formula.low, formula.high), y({bench.rows, width});
    for (i64 i = 0; i < x.count; i += 5) x[i] = std::trunc(4 * x[i]) / 4;  // for ties and zeros
    std::vector<Offsets> operands;
    for (i64 n = 0; n < formula.operands; ++n)
      operands.push_back(flags >> n & 1 ? offsets(n, width, 3) : slots(n, width, 3));
    bench.run(constants,
              {pass_of({load(0, 0, 3 * width), map(formula.name, 100, operands, flags),
                        map("copy", 200, {slots(100, width)}), store(1, 200, width)})},
              {x, y});
    for (i64 i = 0; i < y.count; ++i) {
      const auto operand = [&](i64 n) {
        const i64 at = i % width * 3 + n;
        return flags >> n & 1 ? constants[at] : x[bench.row(i / width) * 3 * width + at];
      };
      check_near(y[i], formula.exact(operand(0), operand(1), operand(2)), formula.name);
    }
  }
}

// The terms are negative, so a lane past the last row would show in a maximum as in a sum.
void reductions_and_totals_match_loops(Bench& bench, const std::string& function, i64 depth) {
  constexpr i64 kCount = 19, kLines = 2 * kLineFloats;
  const i64 terms = kCount * depth;
  const bool maximum = function == "maximum", dot = function == "multiply";
  const Floats x = filled({bench.rows, 2 * terms}, -2, -1);
  const Floats reduced({bench.rows, kCount}), totals({1, kCount});
  const std::vector tables{slots(0, terms), slots(terms, dot ? terms : 0)};
  bench.run(
      pass_of({load(0, 0, 2 * terms),
               Op{"reduce", function, 400 * kLineFloats, kCount, depth, 0, 0, tables},
               store(1, 400, kCount), Op{"total", function, 0, kCount, depth, 0, 0, tables}},
              maximum ? 0 : kLines, maximum ? kLines : 0, {write(2, kSums, 1, kCount, {0, 1})}),
      {x, reduced, totals});
  const auto join = [&](double a, double b) { return maximum ? larger(a, b) : a + b; };
  for (i64 i = 0; i < kCount; ++i) {
    const double none = maximum ? -9 : 0;
    double total = none;
    for (i64 place = 0; place < bench.rows; ++place) {
      const float* a = &x[bench.row(place) * 2 * terms + i * depth];
      double result = none;
      for (i64 k = 0; k < depth; ++k) result = join(result, a[k] * (dot ? a[terms + k] : 1.0));
      check_near(reduced[place * kCount + i], result, "a reduction");
      total = join(total, result);
    }
    check_near(totals[i], total, "a total");
  }
}

// A 1-D convolution over `[channel, position]`. With one position it is a linear layer.
struct Convolution {
  i64 outputs, channels, taps, places;

  i64 terms() const { return channels * taps; }
  i64 inputs() const { return channels * (taps + places - 1); }
  i64 input(i64 term, i64 place) const {
    return term / taps * (taps + places - 1) + term % taps + place;
  }
};

struct Extras {
  bool bias, gate;
  int flags;
};

// With kAccumulate, output m at place p goes to the slot m + p, so that the results overlap.
void a_product_matches_loops(Bench& bench, const Convolution& shape, const Extras& extras) {
  const i64 terms = shape.terms(), inputs = shape.inputs(), outputs = shape.outputs;
  const i64 stride = extras.flags & kAccumulate ? 1 : shape.places;
  const i64 results = (outputs - 1) * stride + shape.places, width = inputs + results;
  const Floats x = filled({bench.rows, width}, -1, 1), y({bench.rows, results});
  const Floats weights = filled({outputs * (terms + 1)}, -1, 1);  // and then the biases
  Offsets steps;
  for (i64 k = 0; k < terms; ++k) steps.push_back(i32(shape.input(k, 0) * kLineFloats));
  Op product{"product", "copy", width * kLineFloats, results, shape.taps, 0, extras.flags};
  const Offsets places = slots(0, shape.places), out = slots(width, outputs, stride);
  const Offsets biases = offsets(outputs * terms, extras.bias * outputs);
  const Offsets gates = slots(inputs, extras.gate * outputs, stride),
                rows = offsets(0, outputs, terms);
  product.tables = {rows, offsets(0, terms), steps, places, out, places, biases, gates};
  bench.run(weights, {pass_of({load(0, 0, width), product, store(1, width, results)})}, {x, y});
  for (i64 place = 0; place < bench.rows; ++place) {
    const float* row = &x[bench.row(place) * width];
    std::vector<double> sums(size_t(results), 0.0);
    for (i64 m = 0; m < outputs; ++m) {
      for (i64 p = 0; p < shape.places; ++p) {
        double& sum = sums[size_t(m * stride + p)];
        sum += extras.bias ? weights[outputs * terms + m] : 0;
        for (i64 k = 0; k < terms; ++k)
          sum += double(weights[m * terms + k]) * row[shape.input(k, p)];
      }
    }
    for (i64 i = 0; i < results; ++i) {
      const double sum = sums[size_t(i)];
      const bool zero = (extras.flags & kRelu && sum < 0) || (extras.gate && row[inputs + i] <= 0);
      check_near(y[place * results + i], zero ? 0 : sum, "a product");
    }
  }
}

void an_outer_product_matches_loops(Bench& bench, const Convolution& shape) {
  const i64 terms = shape.terms(), inputs = shape.inputs(), outputs = shape.outputs;
  const i64 width = inputs + outputs * shape.places, padded = round_up(terms, kLineFloats);
  const Floats x = filled({bench.rows, width}, -0.5f, 0.5f), gradient({1, outputs * terms});
  Offsets features;
  for (i64 i = 0; i < shape.places * terms; ++i)
    features.push_back(i32(shape.input(i % terms, i / terms) * kLineFloats));
  Op outer{"outer", "copy", kLineFloats, terms};
  outer.tables = {slots(inputs, outputs, shape.places), slots(0, shape.places), features,
                  offsets(0, outputs, padded)};
  // It runs twice, to check that it accumulates.
  bench.run(pass_of({load(0, 0, width), outer, outer}, kLineFloats + outputs * padded, 0,
                    {write(1, kSums + kLineFloats, outputs, terms, {i32(padded), 1})}),
            {x, gradient});
  for (i64 i = 0; i < gradient.count; ++i) {
    double sum = 0;
    for (const float* row = x.data; row < x.data + x.count; row += width) {
      for (i64 p = 0; p < shape.places; ++p)
        sum += double(row[inputs + i / terms * shape.places + p]) * row[shape.input(i % terms, p)];
    }
    check_near(gradient[i], 2 * sum, "an outer product");
  }
}

void a_scatter_matches_loops(Bench& bench) {
  constexpr i64 kCount = 2, kDepth = 5, kBins = 3, kTerms = kCount * kDepth, kOut = kCount * kBins;
  const Floats indices = filled({bench.rows, kTerms}, -1, kBins + 1);  // also beyond both ends
  const Floats values = filled(indices.shape, -1, 1), y({bench.rows, kOut});
  for (i64 i = 0; i < indices.count; ++i) indices[i] = std::floor(indices[i]);
  Op scatter{"scatter", "copy", 50 * kLineFloats, kCount, kDepth, kBins};
  scatter.tables = {slots(0, kTerms), slots(kTerms, kTerms)};
  bench.run(pass_of({load(0, 0, kTerms), load(1, kTerms, kTerms), scatter, store(2, 50, kOut)}),
            {indices, values, y});
  for (i64 place = 0; place < bench.rows; ++place) {
    double sums[kOut] = {};
    for (i64 k = 0, at = bench.row(place) * kTerms; k < kTerms; ++k, ++at)
      sums[k / kDepth * kBins + clamped<i64>(i64(indices[at]), 0, kBins - 1)] += values[at];
    for (i64 i = 0; i < kOut; ++i) check_near(y[place * kOut + i], sums[i], "a scatter");
  }
}

void a_requirement_fails_on_any_value_outside_its_range(Bench& bench) {
  for (float value : {0.0f, 4.0f, -0.5f, 4.5f, std::nanf("")}) {
    const Floats x = filled({bench.rows, 3}, 0, 4);
    x[bench.row(bench.rows - 1) * 3 + 2] = value;
    std::string failed;
    try {
      bench.run(pass_of({load(0, 0, 3), Op{"require", "copy", 0, 0, 4, 1, 0, {slots(0, 3)}}}), {x});
    } catch (const CheckError& error) {
      failed = error.what();
    }
    check(failed == (value >= 0 && value <= 4 ? "" : "b"), "a requirement");
  }
}

void noise_matches_the_scalar_generator(Bench& bench) {
  constexpr i64 kCount = 6, kStream = 2;
  const Floats y({bench.rows, kCount});
  bench.run(pass_of({Op{"noise", "copy", 0, kCount, 0, kStream}, store(0, 0, kCount)}), {y});
  for (i64 i = 0; i < y.count; ++i) {
    const RandomBlock block = philox(0x9E3779B97F4A7C15ull * (kStream + 1), 1, 0, u32(i / kCount),
                                     u32(i % kCount / 4 * 4));
    check(y[i] == unit_float(block.word[i % kCount % 4] | 256), "noise");
  }
}

// A read, a map and a gather without rows; and a write that transposes.
void the_uniform_instructions_match_loops(Bench& bench) {
  constexpr i64 kRows = 5, kColumns = 19, kSize = kRows * kColumns, kPadded = 2 * kLineFloats;
  const Floats x = filled({1, kSize}, -2, 2), transposed({1, kSize}), gathered({1, 2 * kRows});
  const Owned<i64> whole({1, kSize});
  Offsets cells;
  for (i64 i = 0; i < kSize; ++i) cells.push_back(i32(i / kColumns * kPadded + i % kColumns));
  const Operations before{Op{"read", "copy", 0, kRows, kColumns, 0, 0, {{kPadded, 1}}},
                          map("abs", 0, {slots(0, 2 * kRows)}),
                          Op{"gather", "add", 500, kRows, kColumns, 0, 0, {cells}},
                          Op{"gather", "maximum", 500 + kRows, kRows, kColumns, 0, 0, {cells}}};
  const Operations after{write(1, 0, kColumns, kRows, {1, kPadded}),
                         write(2, 500, 1, 2 * kRows, {0, 1}),
                         write(3, 0, kRows, kColumns, {kPadded, 1})};
  bench.run(Floats({1}), {pass_of({}, 0, 0, after)}, {x, transposed, gathered, whole}, 1, before);
  for (i64 i = 0; i < kRows; ++i) {
    double sum = 0, most = 0;
    for (i64 j = 0; j < kColumns; ++j) {
      const double size = std::abs(x[i * kColumns + j]);
      check(transposed[j * kRows + i] == size, "a transposed write");
      check(whole[i * kColumns + j] == i64(size), "a write of integers");
      sum += size, most = larger(most, size);
    }
    check_near(gathered[i], sum, "a gathered sum");
    check(gathered[kRows + i] == most, "a gathered maximum");
  }
}

// The second pass subtracts the first one's total from what the first has saved. A scan's result is
// not used here, but it cuts each tile to whole sequences.
void a_second_pass_sees_the_totals_and_the_saved_slots(Bench& bench, i64 steps) {
  const Floats x = filled({bench.rows, 2}, 1, 2), y(x.shape);
  Operations body{load(0, 0, 2), Op{"save", "copy", 0, 2, 0, kLineFloats},
                  Op{"total", "add", 0, 2, 1, 0, 0, {slots(0, 2)}}};
  if (steps > 1) body.push_back(Op{"scan", "copy", 0, 1, steps, 0, 0, {{0}, {0}}});
  const Pass second =
      pass_of({Op{"restore", "copy", 5 * kLineFloats, 2, 0, kLineFloats},
               map("subtract", 5, {slots(5, 2), offsets(kSums, 2)}, 2), store(1, 5, 2)});
  bench.run(Floats({1}), {pass_of(body, kLineFloats), second}, {x, y}, steps);
  double totals[2] = {};
  for (i64 i = 0; i < x.count; ++i) totals[i % 2] += x[i];
  for (i64 i = 0; i < y.count; ++i)
    check_near(y[i], x[bench.row(i / 2) * 2 + i % 2] - totals[i % 2], "a second pass");
}

// `state = a state + b` in both directions: by two scans, or by two sweeps over the time steps.
void recurrences_match_loops(Bench& bench, i64 steps, i64 width, bool scanned) {
  constexpr i64 kStarts = 3;
  const i64 a = 0, b = width, state = 2 * width;
  const Floats x = filled({bench.rows, 2 * width}, -1, 1), starts = filled({kStarts, width}, -1, 1);
  const Floats forward({bench.rows, width}), backward(forward.shape);
  const Op inputs = load(0, 0, 2 * width), keep_forward = store(2, state, width),
           keep_backward = store(3, state, width);
  Op scan{
      "scan", "copy", state * kLineFloats, width, steps, 1, 0, {slots(a, width), slots(b, width)}};
  const Op scan_backward = scan;
  scan.tables.insert(scan.tables.end(), {offsets(0, width), {i32(width)}});
  Pass pass = pass_of({inputs, scan, keep_forward, scan_backward, keep_backward});
  if (!scanned) {
    const Op step =
        map("multiply_add", state, {slots(a, width), slots(state, width), slots(b, width)});
    const Op save{"save", "copy", 0, 2 * width}, restore{"restore", "copy", 0, 2 * width};
    pass.sweeps = {
        {{load(1, state, width)}, {inputs, save, keep_forward, step}, false},
        {{map("copy", state, {offsets(0, width, 0)}, 1)}, {restore, keep_backward, step}, true}};
  }
  bench.run(pass, {x, starts, forward, backward}, steps);
  for (i64 first = 0; first < bench.rows; first += steps) {
    for (i64 i = 0; i < width; ++i) {
      const auto follow = [&](const Floats& found, i64 place, double before) {
        check_near(found[place * width + i], before, scanned ? "a scan" : "a sweep");
        const float* row = &x[bench.row(place) * 2 * width];
        return row[a + i] * before + row[b + i];
      };
      double ahead = starts[bench.row(first) % kStarts * width + i], behind = 0;
      for (i64 step = 0; step < steps; ++step) {
        ahead = follow(forward, first + step, ahead);
        behind = follow(backward, first + steps - 1 - step, behind);
      }
    }
  }
}
