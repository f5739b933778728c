// The kernels and envs against plain double-precision loops, with no Python, so that they can run
// where torch cannot: under an emulator, from a cross compiler. scripts/check_targets.sh does that.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "kernels/collect.hpp"
#include "kernels/gradient.hpp"
#include "kernels/layers/cells.hpp"
#include "kernels/layers/composite.hpp"
#include "kernels/layers/dense.hpp"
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

Floats filled(Shape shape, float low, float high) {
  static u64 draws = 0;
  Random random(1, 0, draws);
  Floats values(shape);
  for (i64 i = 0; i < values.count; ++i) values[i] = low + (high - low) * unit_float(random.bits());
  return values;
}

Floats scalar(float value) { return filled({}, value, value); }

struct Model {
  Floats offset, scale;
  std::vector<Floats> parameters, gradients;  // weight, bias, weight, ...
  std::shared_ptr<Network> network;

  explicit Model(const Shape& widths)
      : offset(filled({widths[0]}, -1, 1)), scale(filled({widths[0]}, 0.5f, 2)) {
    std::vector<std::shared_ptr<Layer>> layers;
    for (size_t i = 1; i < widths.size(); ++i) {
      const float spread = 2 / std::sqrt(float(widths[i - 1]));
      const Floats weight = filled({widths[i], widths[i - 1]}, -spread, spread);
      const Floats bias = filled({widths[i]}, -1, 1), by_weight(weight.shape), by_bias(bias.shape);
      parameters.insert(parameters.end(), {weight, bias});
      gradients.insert(gradients.end(), {by_weight, by_bias});
      layers.push_back(std::make_shared<Dense>(Weights(weight, by_weight), Weights(bias, by_bias),
                                               i + 1 < widths.size()));
    }
    network =
        std::make_shared<Network>(offset, scale, scalar(2.5f), std::make_shared<Chain>(layers),
                                  Choosing({widths.back() - 1}, 1, {}));
  }

  // Log-probabilities, then the value. `change` is added to the parameter at `changed`.
  Doubles forward(const float* row, const float* changed = nullptr, double change = 0) const {
    const auto read = [&](const float& value) { return value + (&value == changed ? change : 0); };
    Doubles x;
    for (i64 j = 0; j < offset.count; ++j) {
      x.push_back(clamped((double(row[j]) - offset[j]) * scale[j], -2.5, 2.5));
    }
    for (size_t layer = 0; layer < parameters.size(); layer += 2) {
      Doubles y;
      for (i64 out = 0; out < parameters[layer + 1].count; ++out) {
        double sum = read(parameters[layer + 1][out]);
        for (size_t in = 0; in < x.size(); ++in)
          sum += read(parameters[layer][out * i64(x.size()) + i64(in)]) * x[in];
        y.push_back(layer + 2 < parameters.size() ? larger(sum, 0.0) : sum);
      }
      x = y;
    }
    double mass = 0;
    for (size_t a = 0; a + 1 < x.size(); ++a) mass += std::exp(x[a]);
    for (size_t a = 0; a + 1 < x.size(); ++a) x[a] -= std::log(mass);
    return x;
  }
};

// Returns the first layer's gradient, so that thread counts can be compared.
std::vector<float> gradients_match_finite_differences(const Engine& engine, const Model& model,
                                                      const std::vector<Floats>& data) {
  const Floats &inputs = data[0], &old = data[1], &advantages = data[2], &returns = data[3];
  const i64 count = old.count, width = model.offset.count;
  Owned<i64> actions({count, 1}), rows({count});
  for (i64 i = 0; i < count; ++i) actions[i] = i % 3, rows[i] = count - 1 - i;
  const auto loss = [&](const float* changed, double change) {
    double sum = 0;
    for (i64 i = 0; i < count; ++i) {
      const Doubles out = model.forward(&inputs[i * width], changed, change);
      const double ratio = std::exp(out[size_t(actions[i])] - old[i]),
                   error = out.back() - returns[i];
      sum += 0.5 * error * error / 2 -
             smaller(ratio * advantages[i], clamped(ratio, 0.75, 1.25) * advantages[i]);
      for (size_t a = 0; a + 1 < out.size(); ++a) sum += 0.125 * std::exp(out[a]) * out[a];
    }
    return sum / double(count);
  };
  const Floats totals({6});
  const Samples samples{Array<const float>(inputs), Owned<bool>({count, 0}),
                        Array<const i64>(actions), Owned<bool>({count}), Floats({count, 0})};
  Gradient(engine, model.network, "ppo_loss", samples, {old, advantages, returns, {}, {}},
           {scalar(0.25f), scalar(0), scalar(0.5f), scalar(0.125f)}, {{}, {}}, Floats({6}), totals)
      .run(rows);
  check_near(totals[0], loss(nullptr, 0), "the loss");
  for (size_t p = 0; p < model.parameters.size(); ++p) {
    const Floats& parameter = model.parameters[p];
    for (i64 i = parameter.count - 1; i >= 0; i -= 1 + parameter.count / 7) {
      const double slope = (loss(&parameter[i], 1e-8) - loss(&parameter[i], -1e-8)) / 2e-8;
      check_near(model.gradients[p][i], slope, "a gradient");
    }
  }
  return {model.gradients[0].data, model.gradients[0].data + model.gradients[0].count};
}

void a_rollout_and_its_advantages_match_plain_loops(const Engine& engine,
                                                    std::shared_ptr<Pool> pool) {
  constexpr i64 kTimes = 7, kEnvs = 70, kActions = 5, kSize = kActions + 1;
  const auto kind = std::make_shared<EnvKind>(
      "probe",
      std::map<std::string, double>{{"actions", kActions}, {"length", 3}, {"truncate", 1}});
  const Model model({kSize, 21, kActions + 1});
  const Shape steps{kTimes, kEnvs};
  const Floats observations({kTimes + 1, kEnvs, kSize}), values({kTimes + 1, kEnvs});
  const Floats log_probs(steps), rewards(steps), finals(steps), uniforms({kTimes, kEnvs, 1});
  const Owned<i64> actions({kTimes, kEnvs, 1});
  const Owned<bool> terminated(steps), truncated(steps);
  Collect(engine, model.network, std::make_shared<EnvBatch>(kind, kEnvs, 3, 0, pool),
          {observations, Owned<bool>({kTimes, kEnvs, 0}), actions, log_probs, values, rewards,
           terminated, truncated, Owned<bool>(steps), finals, Floats({2, kEnvs, 0})},
          false)
      .run(0);
  action_uniforms(3, 0, 0, uniforms);
  for (i64 i = 0; i < kTimes * kEnvs; ++i) {
    const Doubles out = model.forward(&observations[i * kSize]);
    check_near(values[i], out.back(), "a value");
    check_near(log_probs[i], out[size_t(actions[i])], "a log-probability");
    double below = 0;
    for (i64 a = 0; a < actions[i]; ++a) below += std::exp(out[size_t(a)]);
    check(below - 1e-5 <= uniforms[i] && uniforms[i] <= below + std::exp(log_probs[i]) + 1e-5,
          "an action");
    check(truncated[i] == (i / kEnvs % 3 == 2), "a truncation");
    std::vector<float> last(&observations[i * kSize], &observations[i * kSize] + kSize);
    last[0] = 1;
    check_near(finals[i], truncated[i] ? model.forward(last.data()).back() : 0, "a final value");
    terminated[i] = !truncated[i] && i % 11 == 0;
  }

  const Floats advantages(steps), returns(steps), mean, variance, explained;
  gae(engine, rewards, values, finals, terminated, truncated, filled(steps, 1, 1), scalar(2), 0.5f,
      0.75f, 0.25f, 1, 1, advantages, returns, mean, variance, explained);
  for (i64 env = 0; env < kEnvs; ++env) {
    double later = 0;
    for (i64 i = (kTimes - 1) * kEnvs + env; i >= 0; i -= kEnvs) {
      const double next = terminated[i]  ? 0
                          : truncated[i] ? finals[i]
                                         : values[i + kEnvs] + 0.75 * later;
      later = 2 * smaller(rewards[i], 0.25f) + 0.5 * next - values[i];
      check_near(advantages[i], later, "an advantage");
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

// Both cells, each smooth activation and the Gaussian head, over segments in which episodes start.
void a_recurrent_gradient_matches_finite_differences(const Engine& engine) {
  constexpr i64 kTimes = 5, kEnvs = 6, kWidth = 7, kRows = kTimes * kEnvs;
  std::vector<Floats> parameters, gradients;
  const auto weights = [&](Shape shape) {
    parameters.push_back(filled(shape, -0.6f, 0.6f));
    gradients.emplace_back(shape);
    return Weights(parameters.back(), gradients.back());
  };
  const Weights gates = weights({3 * kWidth, kWidth}), from_input = weights({4 * kWidth, kWidth});
  const Weights bias = weights({4 * kWidth}), from_state = weights({4 * kWidth, kWidth});
  const Weights spread = weights({1}), head = weights({2, kWidth});
  const Layers heads{std::make_shared<Constants>(spread, kWidth),
                     std::make_shared<Dense>(head, std::nullopt, false)};
  const Layers layers{
      std::make_shared<MinGRU>(gates), std::make_shared<Activate>(Activation::gelu, kWidth),
      std::make_shared<LSTM>(from_input, bias, from_state),
      std::make_shared<Activate>(Activation::tanh, kWidth), std::make_shared<Branches>(heads)};
  const auto network =
      std::make_shared<Network>(Floats({kWidth}), filled({kWidth}, 1, 1), scalar(9),
                                std::make_shared<Chain>(layers), Choosing({}, 1, {}));
  const Floats inputs = filled({kRows, kWidth}, -2, 2), states = filled({kEnvs, 3 * kWidth}, -1, 1);
  const Floats actions = filled({kRows, 1}, -1, 1), advantages = filled({kRows}, -1, 1);
  const Owned<bool> starts({kRows});
  const Owned<i64> rows({kRows});
  for (i64 i = 0; i < kRows; ++i) starts[i] = i % 7 == 3, rows[i] = i % kTimes * kEnvs + i / kTimes;

  const auto loss = [&](const float* changed, double change) {
    const auto read = [&](const float& value) { return value + (&value == changed ? change : 0); };
    const auto dot = [&](const Weights& matrix, i64 row, const double* x) {
      double sum = 0;
      for (i64 j = 0; j < kWidth; ++j) sum += read(matrix.values.data[row * kWidth + j]) * x[j];
      return sum;
    };
    const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
    Doubles carried(states.data, states.data + states.count);
    double sum = 0;
    for (i64 i = 0; i < kRows; ++i) {
      double *g = &carried[size_t(i % kEnvs * 3 * kWidth)], *h = g + kWidth, *c = h + kWidth;
      if (starts[i]) std::fill_n(g, 3 * kWidth, 0.0);
      double x[kWidth], y[kWidth], before[kWidth];
      std::copy_n(&inputs[i * kWidth], kWidth, x);
      std::copy_n(h, kWidth, before);
      for (i64 j = 0; j < kWidth; ++j) {
        const double candidate = dot(gates, j, x), z = sigmoid(dot(gates, kWidth + j, x)),
                     p = sigmoid(dot(gates, 2 * kWidth + j, x));
        g[j] += z * ((candidate >= 0 ? candidate + 0.5 : sigmoid(candidate)) - g[j]);
        const double out = p * g[j] + (1 - p) * x[j];
        y[j] = out * std::erfc(-out / std::sqrt(2.0)) / 2;
      }
      for (i64 j = 0; j < kWidth; ++j) {
        const auto gate = [&](i64 index) {
          const i64 row = index * kWidth + j;
          return dot(from_input, row, y) + dot(from_state, row, before) +
                 read(bias.values.data[row]);
        };
        c[j] = sigmoid(gate(1)) * c[j] + sigmoid(gate(0)) * std::tanh(gate(2));
        h[j] = sigmoid(gate(3)) * std::tanh(c[j]);
        x[j] = std::tanh(h[j]);
      }
      const double deviation = std::exp(read(*spread.values.data)), value = dot(head, 1, x);
      const double z = (actions[i] - dot(head, 0, x)) / deviation;
      sum += value * value / 2 - advantages[i] * std::exp(-z * z / 2) / (deviation * 2.5066282746);
    }
    return sum / kRows;
  };
  const Floats totals({6}), zeros({kRows});
  const Samples samples{Array<const float>(inputs), Owned<bool>({kRows, 0}),
                        Array<const float>(actions), starts, states};
  Gradient(engine, network, "ppo_loss", samples, {zeros, advantages, zeros, {}, {}},
           {scalar(99), scalar(0), scalar(1), scalar(0)}, {{}, {}}, Floats({6}), totals)
      .run(rows);
  check_near(totals[0], loss(nullptr, 0), "the recurrent loss");
  for (size_t p = 0; p < parameters.size(); ++p) {
    for (i64 i = 0; i < parameters[p].count; i += 3) {
      const double slope = (loss(&parameters[p][i], 1e-7) - loss(&parameters[p][i], -1e-7)) / 2e-7;
      check_near(gradients[p][i], slope, "a recurrent gradient", 1e-6);
    }
  }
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
            {{0, kRows, kColumns}}, {0.9, 0.999, 1e-8, 1, 0.9, 4}, norm)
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
    for (const Shape& widths : {Shape{1, 4}, Shape{37, 19, 33, 6}, Shape{20, 81, 4}}) {
      const Model model(widths);
      constexpr i64 kRows = 203;
      const std::vector<Floats> data{filled({kRows, widths[0]}, -2, 2), filled({kRows}, -2, -0.5f),
                                     filled({kRows}, -1, 1), filled({kRows}, -1, 1)};
      check(gradients_match_finite_differences(engine, model, data) ==
                gradients_match_finite_differences(Engine(name, one), model, data),
            "the same bits on any number of threads");
    }
    a_rollout_and_its_advantages_match_plain_loops(engine, three);
    a_recurrent_gradient_matches_finite_differences(engine);
    an_optimiser_step_matches_its_closed_form(engine);
    std::printf("the %s kernels' checks pass\n", name.c_str());
  }
  breakout_plays_the_same_games_on_every_cpu(three);
  std::puts("the envs' checks pass");
}
