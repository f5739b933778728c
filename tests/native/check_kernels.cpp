// Checks the kernels and envs against plain double-precision loops. It needs no Python, so
// scripts/check_targets.sh can cross-compile it and run it under an emulator.
#include "instructions.hpp"
#include "kernels/collect.hpp"
#include "kernels/optimiser.hpp"
#include "kernels/statistics.hpp"

namespace {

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
  Op linear{"product", "copy", 10 * kLineFloats, 2, kSize};
  linear.tables = {
      offsets(1, 2, kSize), offsets(0, kSize), slots(0, kSize), {0}, slots(10, 2), {0}};
  const Operations act{
      load(Actor::kObservations, 0, kSize), linear,
      store(Actor::kLogProbs, 10, 1),       store(Actor::kValues, 11, 1),
      load(Actor::kUniforms, 0, 1),         map("multiply", 0, {slots(0, 1), offsets(0, 1)}, 2),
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

// The digest is of the games on x86-64, where the Python tests check Breakout against its rules.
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
