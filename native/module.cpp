// The Python bindings, which _runner_native.pyi describes. The bound code checks shapes and ranges.
#include <pybind11/functional.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "kernels/collect.hpp"
#include "kernels/minibatch.hpp"
#include "kernels/off_policy.hpp"
#include "kernels/optimiser.hpp"
#include "kernels/replay.hpp"
#include "kernels/shuffle.hpp"
#include "kernels/statistics.hpp"
#include "numpy_caster.hpp"
#include "watch.hpp"

extern const char* const kSourceDigest;  // written by cmake/generate.cmake

namespace py = pybind11;
using namespace py::literals;
using namespace runner;

namespace {

template <class T, class... Bases>
using Class = py::class_<T, Bases..., std::shared_ptr<T>>;
using ReleaseGil = py::call_guard<py::gil_scoped_release>;
using In = Array<const float>;
using Out = Array<float>;
using Flags = Array<bool>;
using Integers = Array<i64>;
using Columns = std::vector<ColumnArray>;

// An argument that refuses None, which would otherwise arrive as a null pointer.
py::arg not_none(const char* name) { return py::arg(name).none(false); }

template <size_t kMost>
Shape up_to_zero(const int (&lengths)[kMost]) {
  return {lengths, std::find(lengths, lengths + kMost, 0)};
}

void bind_envs(py::module_& m) {
  py::register_exception<EnvError>(m, "EnvError");
  Class<Parameter>(m, "Parameter")
      .def_readonly("name", &Parameter::name)
      .def_readonly("integer", &Parameter::integer)
      .def_readonly("initial", &Parameter::initial)
      .def_readonly("low", &Parameter::low)
      .def_readonly("high", &Parameter::high);
  Class<Goal>(m, "Goal")
      .def(py::init<int, int, int, float, float, float, bool>(), "size"_a, "achieved_at"_a,
           "desired_at"_a, "tolerance"_a, "hit_reward"_a, "miss_reward"_a, "terminates"_a)
      .def_readonly("size", &Goal::size)
      .def_readonly("achieved_at", &Goal::achieved_at)
      .def_readonly("desired_at", &Goal::desired_at)
      .def_readonly("tolerance", &Goal::tolerance)
      .def_readonly("hit_reward", &Goal::hit_reward)
      .def_readonly("miss_reward", &Goal::miss_reward)
      .def_readonly("terminates", &Goal::terminates);
  Class<Spec>(m, "Spec")
      .def_readonly("goal", &Spec::goal)
      .def_property_readonly("observation_shape",
                             [](const Spec& spec) { return up_to_zero(spec.observation_shape); })
      .def_readonly("observation_bytes", &Spec::observation_bytes)
      .def_readonly("observation_low", &Spec::observation_low)
      .def_readonly("observation_high", &Spec::observation_high)
      .def_property_readonly("choices", [](const Spec& spec) { return up_to_zero(spec.choices); })
      .def_property_readonly("masked", [](const Spec& spec) { return spec.masked.value; })
      .def_readonly("controls", &Spec::controls)
      .def_readonly("control_low", &Spec::control_low)
      .def_readonly("control_high", &Spec::control_high)
      .def_readonly("agents", &Spec::agents)
      .def_readonly("teams", &Spec::teams)
      .def_readonly("turn_based", &Spec::turn_based)
      .def_readonly("max_steps", &Spec::max_steps)
      .def_readonly("picture_width", &Spec::picture_width)
      .def_readonly("picture_height", &Spec::picture_height);
  m.def("env_names", [] {
    std::vector<std::string> names;
    for (const auto& entry : env_tables()) names.push_back(entry.first);
    return names;
  });
  m.def("env_parameters", env_parameters, "name"_a, "library"_a = "");
  Class<ActionPart>(m, "ActionPart")
      .def(py::init<double, double, float, float>(), "low"_a, "high"_a, "centre"_a = 0,
           "radius"_a = 1);
  Class<ClassEnv>(m, "ClassEnv")
      .def(py::init<std::uintptr_t, std::function<void()>, bool, Array<const u8>, Array<const u8>,
                    i64, std::vector<std::string>, int, bool, std::vector<ActionPart>, bool, bool,
                    int, bool>(),
           "function"_a, "raise_fault"_a, "interpreted"_a, "params"_a, "tables"_a, "state_bytes"_a,
           "statistics"_a, "observation_size"_a, "observation_bytes"_a, "parts"_a, "continuous"_a,
           "masked"_a, "agents"_a, "turn_based"_a = false);
  Class<EnvKind>(m, "EnvKind")
      .def(py::init<const std::string&, ClassEnv>(), "name"_a, not_none("env"))
      .def(py::init<const std::string&, std::map<std::string, double>, const std::string&>(),
           "name"_a, "parameters"_a, "library"_a = "")
      .def_property_readonly("spec", &EnvKind::spec)
      .def_property_readonly("params",
                             [](const EnvKind& kind) {
                               return py::bytes(static_cast<const char*>(kind.params()),
                                                size_t(kind.params_bytes()));
                             })
      .def_property_readonly("state_bytes", &EnvKind::state_bytes)
      .def_property_readonly("statistics", &EnvKind::statistics)
      .def_property_readonly("ignores_its_mask", &EnvKind::ignores_its_mask);
  Class<EnvBatch>(m, "EnvBatch")
      .def(py::init<std::shared_ptr<EnvKind>, i64, u64, i64, std::shared_ptr<Pool>>(),
           not_none("kind"), "count"_a, "seed"_a, "first_index"_a, not_none("pool"), ReleaseGil())
      .def_readwrite("first_episodes_only", &EnvBatch::first_episodes_only)
      .def_readwrite("resets", &EnvBatch::resets)
      .def("to_move", &EnvBatch::to_move, "agents"_a, ReleaseGil())
      .def("follow", &EnvBatch::follow, not_none("kind"))
      .def("reset", &EnvBatch::reset, "seed"_a, ReleaseGil())
      .def("observe", &EnvBatch::observe, "observations"_a, ReleaseGil())
      .def("mask", &EnvBatch::mask, "legal"_a, ReleaseGil())
      .def("step", &EnvBatch::step, "actions"_a, "observations"_a, "rewards"_a, "terminated"_a,
           "truncated"_a, "final_observations"_a, "skipped"_a = py::none(), ReleaseGil())
      .def("draw", &EnvBatch::draw, "pictures"_a, ReleaseGil())
      .def("take_totals", &EnvBatch::take_totals)
      .def("state", [](const py::object& self) {
        const EnvBatch& envs = self.cast<const EnvBatch&>();
        const i64 worlds = envs.worlds();
        py::dict state(
            "states"_a = py::array_t<u8>({worlds, envs.kind().state_bytes()}, envs.states(), self),
            "totals"_a = py::array_t<double>({worlds, envs.total_count()}, envs.totals(), self));
        if (u8* params = envs.episode_params())
          state["parameters"] = py::array_t<u8>({worlds, envs.kind().params_bytes()}, params, self);
        return state;
      });
}

struct Picture : Canvas {
  explicit Picture(Array<u8> rgb)
      : Canvas{rgb.data, int(rgb.axis(1, 3, "pixels")), int(rgb.axis(0, 3, "pixels"))}, owner(rgb) {
    rgb.expect({height, width, 3}, "pixels");
  }
  Array<u8> owner;
};

void bind_canvas(py::module_& m) {
  Class<Picture>(m, "Canvas")
      .def(py::init<Array<u8>>(), "pixels"_a)
      .def("rectangle", &Canvas::rectangle, "x"_a, "y"_a, "width"_a, "height"_a, "colour"_a)
      .def("disc", &Canvas::disc, "x"_a, "y"_a, "radius"_a, "colour"_a)
      .def("line", &Canvas::line, "x0"_a, "y0"_a, "x1"_a, "y1"_a, "radius"_a, "colour"_a)
      .def("number", &Canvas::number, "x"_a, "y"_a, "dot"_a, "value"_a, "colour"_a);
}

void bind_steps(py::module_& m) {
  Class<Step>(m, "Step").def("__call__", &Step::run, ReleaseGil());
  Class<Program>(m, "Program")
      .def(py::init<std::vector<std::shared_ptr<Step>>>(), "steps"_a)
      .def("run", &Program::run, "repeats"_a, ReleaseGil());
  Class<NextObservations>(m, "NextObservations")
      .def(py::init<Observations, Flags>(), "observations"_a, "masks"_a);
  Class<Rollout>(m, "Rollout")
      .def(py::init<Observations, Flags, Actions, Out, Out, Out, Flags, Flags, Flags, Out, Out>(),
           "observations"_a, "masks"_a, "actions"_a, "log_probs"_a, "values"_a, "rewards"_a,
           "terminated"_a, "truncated"_a, "starts"_a, "final_values"_a, "states"_a);
  Class<Actor>(m, "Actor")
      .def(py::init<Engine, std::shared_ptr<Plan>, Columns, Rollout>(), not_none("engine"),
           not_none("plan"), "columns"_a, not_none("rollout"))
      .def("act", &Actor::act_all, "time"_a, "seed"_a, "first_index"_a, "first_step"_a,
           "count"_a = py::none(), ReleaseGil())
      .def("finish_step", &Actor::finish_step_all, "time"_a, "final_observations"_a, ReleaseGil());
  Class<Collect>(m, "Collect")
      .def(py::init<Engine, std::shared_ptr<Plan>, Columns, std::shared_ptr<EnvBatch>, Rollout,
                    std::optional<NextObservations>, std::optional<Array<const bool>>>(),
           not_none("engine"), not_none("plan"), "columns"_a, not_none("envs"), not_none("rollout"),
           "next_observations"_a = py::none(), "needed"_a = py::none())
      .def("run", &Collect::run, "first_step"_a, ReleaseGil());
  m.def("action_uniforms", action_uniforms, "seed"_a, "first_index"_a, "first_step"_a, "out"_a,
        ReleaseGil());

  Class<Optimiser, Step>(m, "Optimiser")
      .def(py::init<Engine, Out, In, Out, Out, Integers, Integers, In,
                    std::vector<Optimiser::Matrix>, double, double, double, double, double, double,
                    Out>(),
           "engine"_a, "parameters"_a, "gradients"_a, "first"_a, "second"_a, "steps"_a, "fault"_a,
           "learning_rate"_a, "matrices"_a, "beta1"_a, "beta2"_a, "epsilon"_a,
           "max_gradient_norm"_a, "muon_momentum"_a, "muon_rate"_a, "totals"_a);
  m.def("shuffle", shuffle, "pool"_a, "seed"_a, "stream"_a, "step"_a, "run"_a, "order"_a,
        ReleaseGil());
  m.def("draw_uniforms", draw_uniforms, "seed"_a, "stream"_a, "step"_a, "out"_a, ReleaseGil());
}

void bind_plans(py::module_& m) {
  using Sweep = SweepOf<Operations>;
  using Pass = PassOf<Operations>;
  py::register_exception<CheckError>(m, "CheckError");
  Class<Operation>(m, "Operation")
      .def(py::init<std::string, std::string, i32, i32, i32, i32, i32,
                    std::vector<Array<const i32>>>(),
           "kind"_a, "function"_a, "out"_a, "count"_a, "depth"_a, "number"_a, "flags"_a,
           "tables"_a);
  Class<Sweep>(m, "Sweep")
      .def(py::init<Operations, Operations, bool>(), "start"_a, "body"_a, "backward"_a);
  Class<Pass>(m, "Pass").def(py::init<std::vector<Sweep>, i64, i64, i64, Operations>(), "sweeps"_a,
                             "first_sum"_a, "sums"_a, "maxima"_a, "after"_a);
  Class<Plan>(m, "Plan").def(
      py::init<i64, i64, i64, i64, In, Operations, std::vector<Pass>, std::vector<std::string>>(),
      "slots"_a, "kept"_a, "uniform"_a, "groups"_a, "constants"_a, "before"_a, "passes"_a,
      "checks"_a);
  Class<Batch, Step>(m, "Batch")
      .def(py::init<Engine, std::shared_ptr<Plan>, Columns, i64, i64>(), not_none("engine"),
           not_none("plan"), "columns"_a, "steps"_a, "all_rows"_a)
      .def("run_rows", &Batch::run_rows, "rows"_a, ReleaseGil())
      .def("reseed", &Batch::reseed, "seed"_a, "fixed_draw"_a = 0, ReleaseGil());
  m.def("gradient_shards", gradient_shards, "rows"_a);
  m.def(
      "uniform_memory",
      [](const Engine& engine, std::shared_ptr<Plan> plan, Columns columns) {
        const Interpreter interpreter(engine, plan, std::move(columns));
        interpreter.run_uniform(plan->before());
        return py::array_t<float>(plan->uniform, interpreter.uniform());
      },
      not_none("engine"), not_none("plan"), "columns"_a);
  Class<Expectations>(m, "Expectations", py::custom_type_setup(Expectations::join_collector))
      .def(py::init<std::vector<std::tuple<py::object, py::object, py::object>>, py::object>(),
           "entries"_a, "missing"_a)
      .def("first_changed", &Expectations::first_changed, "start"_a);
}

void bind_replay(py::module_& m) {
  using Rows = ReplayStorage::Rows;
  Class<ReplayStorage>(m, "ReplayStorage")
      .def(py::init<Rows, Rows, Actions, Flags, Out, Flags, Flags, Integers, Integers, Out, Out,
                    Out, Integers, Integers, Integers>(),
           "observations"_a, "next_observations"_a, "actions"_a, "next_masks"_a, "rewards"_a,
           "terminated"_a, "ended"_a, "episodes"_a, "playing"_a, "tree"_a, "largest"_a, "beta"_a,
           "inserted"_a, "rejected"_a, "key"_a);
  Class<ReplaySettings>(m, "ReplaySettings")
      .def(py::init<float, float, float, i64, std::optional<Goal>, bool, float>(), "alpha"_a,
           "epsilon"_a, "gamma"_a, "n_step"_a, "goal"_a, "final_goal"_a, "relabelled"_a);
  Class<ReplayBatch>(m, "ReplayBatch")
      .def(py::init<Out, Actions, Out, Out, Out, Flags>(), "observations"_a, "actions"_a,
           "returns"_a, "discounts"_a, "next_observations"_a, "next_masks"_a);
  Class<Replay>(m, "Replay")
      .def(py::init<std::shared_ptr<Pool>, ReplayStorage, ReplaySettings>(), not_none("pool"),
           not_none("storage"), not_none("settings"))
      .def("insert", &Replay::insert, "observations"_a, "actions"_a, "rewards"_a,
           "next_observations"_a, "terminated"_a, "truncated"_a, "next_masks"_a, "idle"_a,
           ReleaseGil())
      .def("sampling", &Replay::sampling, "indices"_a, "weights"_a, "batch"_a)
      .def("prioritising", &Replay::prioritising, "indices"_a, "values"_a, "errors"_a);
}

// Each kernel matches the Python function of the same name. The binding takes that function's
// arguments and then the arrays for its results, and returns a Step.
void bind_functions(py::module_& m) {
  const auto bind = [&]<class... Arguments>(const char* name, void (*function)(Arguments...),
                                            auto... keywords) {
    const auto bound = [function](std::decay_t<Arguments>... arguments) {
      return step_of([=] { function(arguments...); });
    };
    m.def(name, bound, not_none("engine"), py::arg(keywords)...);
  };
  bind("gae", gae, "rewards", "values", "final_values", "terminated", "truncated", "ratios",
       "reward_scale", "gamma", "gae_lambda", "reward_clip", "rho_clip", "c_clip", "advantages",
       "returns", "mean", "variance", "explained_variance");
  bind("discounted_moments", discounted_moments, "rewards", "terminated", "truncated", "before",
       "gamma", "reward_clip", "after", "mean", "variance", "largest");
  bind("prioritise", prioritise, "advantages", "uniforms", "beta", "alpha", "rows", "weights");
  bind("standardise", standardise, "values", "mean", "variance", "standardised");
  bind("moments", moments, "rows", "mean", "variance");
  bind("blend", blend, "source", "target", "clock", "share", "interval", "blended");
  bind("perturb", perturb, "means", "deviations", "rows", "columns", "weights");
  bind("grad_deviations", grad_deviations, "grad_weights", "rows", "columns", "gradient");
  bind("normals", normals, "key", "places", "values", "next_key");
}

}  // namespace

PYBIND11_MODULE(_runner_native, m) {
  m.attr("source_digest") = kSourceDigest;
  Class<Pool>(m, "Pool")
      .def(py::init<int>(), "threads"_a)
      .def("set_resting", &Pool::set_resting, "count"_a)
      .def("set_spin", &Pool::set_spin, "microseconds"_a)
      .def_property_readonly("threads", &Pool::threads);
  m.def("instruction_sets", instruction_sets);
  Class<Engine>(m, "Engine")
      .def(py::init<const std::string&, std::shared_ptr<Pool>>(), "instruction_set"_a,
           not_none("pool"))
      .def("burn", &Engine::burn, "rounds"_a, ReleaseGil());
  bind_envs(m);
  bind_canvas(m);
  bind_steps(m);
  bind_plans(m);
  bind_replay(m);
  bind_functions(m);
}
