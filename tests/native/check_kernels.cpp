// The kernels and envs against plain double-precision loops, with no Python, so that they can run
// where torch cannot: under an emulator, from a cross compiler. scripts/check_targets.sh does that.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "kernels/collect.hpp"
#include "kernels/minibatch.hpp"
#include "kernels/optimiser.hpp"
#include "kernels/statistics.hpp"

using namespace runner;
using Doubles = std::vector<double>;

namespace {

void check(bool condition, const char* claim) {
  if (condition) return;
  std::printf("FAILED: %s\n", claim);
  std::exit(1);
}

void check_near(double actual, double expected, const char* claim, double tolerance = 2e-5) {
  check(std::abs(actual - expected) <= tolerance * (1 + std::abs(expected)), claim);
}

// Memory that converts to the kernels' arrays.
template <class T>
struct Owned : Array<T> {
  explicit Owned(Shape sizes = {}) {
    count = std::accumulate(sizes.begin(), sizes.end(), i64(1), std::multiplies<>());
    this->data = new T[size_t(count)]();
    this->owner = std::shared_ptr<T[]>(this->data);
    this->shape = sizes;
  }
  operator Array<const T>() const { return {this->data, this->shape, this->owner}; }
  T& operator[](i64 index) const { return this->data[index]; }
  i64 count;
};
using Floats = Owned<float>;

u64 draws = 0;  // set it back to get the same data again

Floats filled(Shape shape, float low, float high) {
  Random random(1, 0, draws);
  Floats values(shape);
  for (i64 i = 0; i < values.count; ++i) values[i] = low + (high - low) * unit_float(random.bits());
  return values;
}

Floats scalar(float value) { return filled({}, value, value); }

using Offsets = std::vector<i32>;

Offsets offsets(i64 first, i64 count, i64 stride = 1) {
  Offsets all;
  for (i64 i = 0; i < count; ++i) all.push_back(i32(first + i * stride));
  return all;
}

// `count` slots from the slot `first` on, `stride` slots apart.
Offsets slots(i64 first, i64 count, i64 stride = 1) {
  return offsets(first * kLineFloats, count, stride * kLineFloats);
}

// An Operation with defaults, which owns its tables.
struct Op {
  std::string kind, function = "copy";
  i64 out = 0, count = 0, depth = 0, number = 0, flags = 0;
  std::vector<Offsets> tables = {};

  operator Operation() const {
    Operation op{kind, function, i32(out), i32(count), i32(depth), i32(number), i32(flags), {}};
    for (const Offsets& table : tables) {
      const Owned<i32> copy({std::ssize(table)});
      std::ranges::copy(table, copy.data);
      op.tables.push_back(copy);
    }
    return op;
  }
};

Op load(i64 column, i64 slot, i64 count, std::vector<Offsets> scaling = {}) {
  return {"load", "copy", slot * kLineFloats, count, 0, column, 0, scaling};
}

Op store(i64 column, i64 slot, i64 count) {
  return {"store", "copy", 0, 0, 0, column, 0, {slots(slot, count)}};
}

Op map(const char* function, i64 slot, std::vector<Offsets> operands, i64 uniform_operands = 0) {
  return {"map", function, slot * kLineFloats, std::ssize(operands[0]),
          0,     0,        uniform_operands,   operands};
}

// Of a `[count, depth]` matrix in the uniform memory, whose strides these are.
Op write(i64 column, i64 from, i64 count, i64 depth, Offsets strides) {
  return {"write", "copy", from, count, depth, column, 0, {strides}};
}

using Pass = PassOf<Operations>;
constexpr i64 kSlots = 512, kKeptSlots = 8, kSums = 1 << 15;  // the last is where the sums start

Pass pass_of(Operations body, i64 sums = 0, i64 maxima = 0, Operations after = {}) {
  return {{{{}, body, false}}, kSums, sums, maxima, after};
}

// Runs plans on one minibatch, and keeps the bits of all the float columns.
struct Bench {
  Engine engine;
  i64 rows, groups;
  std::vector<u32> bits = {};

  // The row of the loaded columns that is at this place in the minibatch.
  i64 row(i64 place) const { return (rows - 1 - place) * 11 % rows; }

  void run(const Floats& constants, const std::vector<Pass>& passes,
           const std::vector<ColumnArray>& columns, i64 steps = 1, const Operations& before = {}) {
    const auto plan =
        std::make_shared<Plan>(kSlots * kLineFloats, kKeptSlots * kLineFloats, 2 * kSums, groups,
                               constants, before, passes, std::vector<std::string>{"a", "b"});
    const Owned<i64> order({rows});
    for (i64 place = 0; place < rows; ++place) order[place] = row(place);
    Batch(engine, plan, columns, steps, 0).run_rows(order);
    for (const ColumnArray& column : columns) {
      const auto* floats = std::get_if<Array<float>>(&*column);
      for (i64 i = 0; floats && i < floats->shape[0] * floats->shape[1]; ++i)
        bits.push_back(std::bit_cast<u32>(floats->data[i]));
    }
  }

  void run(const Pass& pass, const std::vector<ColumnArray>& columns, i64 steps = 1) {
    run(Floats({1}), {pass}, columns, steps);
  }
};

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

// With each mix of slots and uniform operands. Two wide maps in a row run group by group.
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

// Of `[channel, position]`. At one place it is a linear layer.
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
  const Op product{"product",
                   "copy",
                   width * kLineFloats,
                   results,
                   shape.taps,
                   0,
                   extras.flags,
                   {offsets(0, outputs, terms), offsets(0, terms), steps, slots(0, shape.places),
                    slots(width, outputs, stride), slots(0, shape.places),
                    offsets(outputs * terms, extras.bias * outputs),
                    slots(inputs, extras.gate * outputs, stride)}};
  bench.run(weights, {pass_of({load(0, 0, width), product, store(1, width, results)})}, {x, y});
  for (i64 place = 0; place < bench.rows; ++place) {
    const float* row = &x[bench.row(place) * width];
    Doubles sums(size_t(results), 0.0);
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
  const Op outer{"outer",
                 "copy",
                 kLineFloats,
                 terms,
                 0,
                 0,
                 0,
                 {slots(inputs, outputs, shape.places), slots(0, shape.places), features,
                  offsets(0, outputs, padded)}};
  // Twice, because it adds to what is there.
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
  const Op scatter{"scatter",
                   "copy",
                   50 * kLineFloats,
                   kCount,
                   kDepth,
                   kBins,
                   0,
                   {slots(0, kTerms), slots(kTerms, kTerms)}};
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

// Returns the bits of all the results, so that thread counts can be compared.
std::vector<u32> each_instruction_matches_plain_loops(const Engine& engine) {
  draws = 0;
  Bench bench{engine, 0, 0};
  // One row, tiles that end inside a group, and several shards.
  for (const auto& [rows, groups] : {std::pair{1, 4}, {45, 2}, {19, 1}, {167, 4}}) {
    bench.rows = rows, bench.groups = groups;
    for (i64 width : {1, 3, 4, 19, 130}) {
      loads_scale_and_stores_convert<float>(bench, width);
      loads_scale_and_stores_convert<i64>(bench, width);
      loads_scale_and_stores_convert<u8>(bench, width);
    }
    for (const Formula& formula : kFormulas) a_map_matches_its_formula(bench, formula);
    for (const char* function : {"add", "maximum", "multiply"}) {
      for (i64 depth : {1, 4, 7}) reductions_and_totals_match_loops(bench, function, depth);
    }
    // The last two have sums that are cut in pieces: one long run, and many short ones.
    for (const Convolution& shape : {Convolution{1, 1, 1, 1},
                                     {14, 1, 37, 1},
                                     {21, 9, 1, 2},
                                     {7, 3, 2, 5},
                                     {5, 2, 33, 11},
                                     {140, 1, 230, 1},
                                     {3, 67, 3, 2}}) {
      for (const Extras& extras : {Extras{false, false, 0},
                                   {true, false, kRelu},
                                   {false, true, 0},
                                   {true, false, kAccumulate}})
        a_product_matches_loops(bench, shape, extras);
      if (shape.outputs < 100) an_outer_product_matches_loops(bench, shape);
    }
    a_scatter_matches_loops(bench);
    a_requirement_fails_on_any_value_outside_its_range(bench);
    noise_matches_the_scalar_generator(bench);
    the_uniform_instructions_match_loops(bench);
    a_second_pass_sees_the_totals_and_the_saved_slots(bench, 1);
  }
  bench.groups = kMostGroups;
  for (i64 steps : {1, 5, 24, 64, 70}) {
    bench.rows = 37 * steps;
    recurrences_match_loops(bench, steps, 3, false);
    if (steps > kTile) continue;
    for (i64 width : {3, 21}) recurrences_match_loops(bench, steps, width, true);
    a_second_pass_sees_the_totals_and_the_saved_slots(bench, steps);
  }
  return bench.bits;
}

// The policy is one linear layer, whose outputs stand for the log-probability and the value. Its
// action is the uniform's share of all the actions.
void a_rollout_and_its_advantages_match_plain_loops(const Engine& engine,
                                                    std::shared_ptr<Pool> pool) {
  constexpr i64 kTimes = 7, kEnvs = 70, kActions = 5, kSize = kActions + 1;
  const auto kind = std::make_shared<EnvKind>(
      "probe",
      std::map<std::string, double>{{"actions", kActions}, {"length", 3}, {"truncate", 1}});
  const Floats weights = filled({1, 2 * kSize}, -1, 1);
  const auto output = [&](i64 index, const float* row) {
    return std::inner_product(row, row + kSize, &weights[index * kSize], 0.0);
  };
  const Operations act{
      load(Actor::kObservations, 0, kSize),
      Op{"product",
         "copy",
         10 * kLineFloats,
         2,
         kSize,
         0,
         0,
         {offsets(1, 2, kSize), offsets(0, kSize), slots(0, kSize), {0}, slots(10, 2), {0}}},
      store(Actor::kLogProbs, 10, 1),
      store(Actor::kValues, 11, 1),
      load(Actor::kUniforms, 0, 1),
      map("multiply", 0, {slots(0, 1), offsets(0, 1)}, 2),
      store(Actor::kActions, 0, 1)};
  const Operations read{Op{"read", "copy", 1, 1, 2 * kSize, Actor::kColumns, 0, {{0, 1}}}};
  const auto plan =
      std::make_shared<Plan>(kSlots, 0, 2 * kSums, 2, filled({1}, kActions, kActions), read,
                             std::vector{pass_of(act)}, std::vector<std::string>{});
  std::vector<ColumnArray> columns(Actor::kColumns);
  columns.push_back(weights);
  const Shape steps{kTimes, kEnvs};
  const Floats observations({kTimes + 1, kEnvs, kSize}), values({kTimes + 1, kEnvs});
  const Floats log_probs(steps), rewards(steps), finals(steps), uniforms({kTimes, kEnvs, 1});
  const Owned<i64> actions({kTimes, kEnvs, 1});
  const Owned<bool> terminated(steps), truncated(steps);
  Collect(engine, plan, columns, std::make_shared<EnvBatch>(kind, kEnvs, 3, 0, pool),
          {observations, Owned<bool>({kTimes, kEnvs, 0}), actions, log_probs, values, rewards,
           terminated, truncated, Owned<bool>(steps), finals, Floats({2, kEnvs, 0})})
      .run(0);
  action_uniforms(3, 0, 0, uniforms);
  for (i64 i = 0; i < kTimes * kEnvs; ++i) {
    check_near(log_probs[i], output(0, &observations[i * kSize]), "a log-probability");
    check_near(values[i], output(1, &observations[i * kSize]), "a value");
    check(actions[i] == i64(uniforms[i] * kActions), "an action");
    check(truncated[i] == (i / kEnvs % 3 == 2), "a truncation");
    std::vector<float> last(&observations[i * kSize], &observations[i * kSize] + kSize);
    last[0] = 1;
    check_near(finals[i], truncated[i] ? output(1, last.data()) : 0, "a final value");
    terminated[i] = !truncated[i] && i % 11 == 0;
  }

  const Floats advantages(steps), returns(steps), mean, variance, explained;
  gae(engine, rewards, values, finals, terminated, truncated, filled(steps, 1, 1), scalar(2), 0.5f,
      0.75f, 0.25f, 1, 1, advantages, returns, mean, variance, explained);
  for (i64 env = 0; env < kEnvs; ++env) {
    double advantage = 0;
    for (i64 i = (kTimes - 1) * kEnvs + env; i >= 0; i -= kEnvs) {
      const double next = terminated[i]  ? 0
                          : truncated[i] ? finals[i]
                                         : values[i + kEnvs] + 0.75 * advantage;
      advantage = 2 * smaller(rewards[i], 0.25f) + 0.5 * next - values[i];
      check_near(advantages[i], advantage, "an advantage");
    }
  }
  const Floats means({kEnvs}), variances({kEnvs});
  moments(engine, returns, means, variances);
  double sum = 0, squares = 0;
  for (i64 i = kEnvs - 1; i < returns.count; i += kEnvs)
    sum += returns[i], squares += returns[i] * returns[i];
  check_near(means[kEnvs - 1], sum / kTimes, "a mean");
  check_near(variances[kEnvs - 1], squares / kTimes - sum * sum / kTimes / kTimes, "a variance");
}

// A gradient with one value in each row and column has those values as its singular values.
void an_optimiser_step_matches_its_closed_form(const Engine& engine) {
  constexpr i64 kRows = 5, kColumns = 19, kMatrix = kRows * kColumns, kSize = kMatrix + 23;
  const Floats weights({kSize}), first({kSize}), second({kSize}), norm({1});
  const Floats gradients = filled({kSize}, 0.5f, 2);
  double squares = 0;
  for (i64 i = 0; i < kMatrix; ++i) {
    if (i % kColumns != 3 * (i / kColumns) + 2) gradients[i] = 0;
    squares += gradients[i] * gradients[i];
  }
  const Owned<i64> fault;
  *fault.data = -1;
  Optimiser(engine, weights, gradients, first, second, Owned<i64>(), fault, scalar(0.5f),
            {{0, kRows, kColumns}}, 0.9, 0.999, 1e-8, 1, 0.9, 4, norm)
      .run();
  for (i64 i = 0; i < kSize; ++i) {
    double s = gradients[i] / std::sqrt(squares);
    for (int step = 0; step < 5; ++step)
      s = 3.4445 * s - 4.775 * std::pow(s, 3) + 2.0315 * std::pow(s, 5);
    check_near(weights[i], i < kMatrix ? -2 * s : -0.5, "a weight after a step");
  }
}

// The digest is of the games on x86-64, where the Python tests hold Breakout to its plain rules.
void breakout_plays_the_same_games_on_every_cpu(std::shared_ptr<Pool> pool) {
  constexpr i64 kEnvs = 8, kSize = 118;
  EnvBatch envs(std::make_shared<EnvKind>("breakout", std::map<std::string, double>{}), kEnvs, 0, 0,
                pool);
  const Floats seen({kEnvs, kSize}), last({kEnvs, kSize}), rewards({kEnvs});
  const Owned<i64> actions({kEnvs, 1});
  const Owned<bool> terminated({kEnvs}), truncated({kEnvs});
  u64 digest = 0;
  for (i64 step = 0; step < 5000; ++step) {
    envs.step(actions, seen, rewards, terminated, truncated, last);
    for (i64 env = 0; env < kEnvs; ++env) {
      const float* o = &seen[env * kSize];
      const float gap = 576 * o[2] + 16 - (576 * o[0] + 31 * o[9]);
      actions[env] = step % 41 == env ? 1 : gap > 20 ? 2 : gap < -20;
    }
    for (i64 i = 0; i < seen.count; ++i)
      digest = digest * 1099511628211u + std::bit_cast<u32>(seen[i]);
  }
  check(digest == 0x33C987886E84B591u, "Breakout's games");
}

}  // namespace

int main() {
  const auto one = std::make_shared<Pool>(1), three = std::make_shared<Pool>(3);
  for (const std::string& name : instruction_sets()) {
    const Engine engine(name, three);
    check(each_instruction_matches_plain_loops(engine) ==
              each_instruction_matches_plain_loops(Engine(name, one)),
          "the same bits on any number of threads");
    a_rollout_and_its_advantages_match_plain_loops(engine, three);
    an_optimiser_step_matches_its_closed_form(engine);
    std::printf("the %s kernels' checks pass\n", name.c_str());
  }
  breakout_plays_the_same_games_on_every_cpu(three);
  std::puts("the envs' checks pass");
}
