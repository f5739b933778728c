// Bindings only. _runner_native.pyi describes them; shapes and ranges are checked by what they
// bind.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "kernels/collect.hpp"
#include "kernels/gradient.hpp"
#include "kernels/graph.hpp"
#include "kernels/layers/cells.hpp"
#include "kernels/layers/composite.hpp"
#include "kernels/layers/dense.hpp"
#include "kernels/optimiser.hpp"
#include "kernels/replay.hpp"
#include "kernels/shuffle.hpp"
#include "kernels/statistics.hpp"
#include "kernels/weights.hpp"
#include "numpy_caster.hpp"

extern const char* const kSourceDigest;  // written by cmake/generate.cmake

namespace py = pybind11;
using namespace py::literals;
using namespace runner;

namespace {

template <class T, class... Bases>
using Class = py::class_<T, Bases..., std::shared_ptr<T>>;
using Unlocked = py::call_guard<py::gil_scoped_release>;
using In = Array<const float>;
using Out = Array<float>;
using Flags = Array<bool>;
using Integers = Array<i64>;

// An object that is passed as a pointer: None would arrive as null.
py::arg object(const char* name) { return py::arg(name).none(false); }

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
      .def_readonly("masked", &Spec::masked)
      .def_readonly("controls", &Spec::controls)
      .def_readonly("control_low", &Spec::control_low)
      .def_readonly("control_high", &Spec::control_high)
      .def_readonly("agents", &Spec::agents)
      .def_readonly("max_steps", &Spec::max_steps)
      .def_readonly("picture_width", &Spec::picture_width)
      .def_readonly("picture_height", &Spec::picture_height);
  m.def("env_names", [] {
    std::vector<std::string> names;
    for (const auto& entry : env_tables()) names.push_back(entry.first);
    return names;
  });
  m.def("env_parameters", env_parameters, "name"_a, "library"_a = "");
  Class<EnvKind>(m, "EnvKind")
      .def(py::init<const std::string&, std::map<std::string, double>, const std::string&>(),
           "name"_a, "parameters"_a, "library"_a = "")
      .def_property_readonly("spec", &EnvKind::spec)
      .def_property_readonly("params",
                             [](const EnvKind& kind) {
                               return py::bytes(static_cast<const char*>(kind.params()),
                                                size_t(kind.table().params_bytes));
                             })
      .def_property_readonly("state_bytes",
                             [](const EnvKind& kind) { return kind.table().state_bytes; });
  Class<EnvBatch>(m, "EnvBatch")
      .def(py::init<std::shared_ptr<EnvKind>, i64, u64, i64, std::shared_ptr<Pool>>(),
           object("kind"), "count"_a, "seed"_a, "first_index"_a, object("pool"))
      .def("reset", &EnvBatch::reset, "seed"_a, Unlocked())
      .def("observe", &EnvBatch::observe, "observations"_a, Unlocked())
      .def("mask", &EnvBatch::mask, "legal"_a, Unlocked())
      .def("step", &EnvBatch::step, "actions"_a, "observations"_a, "rewards"_a, "terminated"_a,
           "truncated"_a, "final_observations"_a, Unlocked())
      .def("draw", &EnvBatch::draw, "pictures"_a, Unlocked())
      .def("take_totals", &EnvBatch::take_totals)
      .def("state", [](const py::object& self) {
        const EnvBatch& envs = self.cast<const EnvBatch&>();
        const i64 worlds = envs.worlds();
        return py::dict(
            "states"_a = py::array_t<u8>({worlds, envs.table().state_bytes}, envs.states(), self),
            "totals"_a = py::array_t<double>({worlds, envs.total_count()}, envs.totals(), self));
      });
}

void bind_networks(py::module_& m) {
  py::enum_<Activation>(m, "Activation")
      .value("relu", Activation::relu)
      .value("tanh", Activation::tanh)
      .value("gelu", Activation::gelu);
  Class<Weights>(m, "Weights").def(py::init<In, Out>(), "values"_a, "gradient"_a);
  Class<Layer>(m, "Layer").def_property_readonly("outputs", &Layer::outputs);
  Class<Dense, Layer>(m, "Dense")
      .def(py::init<Weights, std::optional<Weights>, bool>(), object("weight"), "bias"_a, "relu"_a);
  Class<Activate, Layer>(m, "Activate")
      .def(py::init<Activation, i64>(), object("activation"), "width"_a);
  Class<Constants, Layer>(m, "Constants")
      .def(py::init<Weights, i64>(), object("values"), "inputs"_a);
  Class<MinGRU, Layer>(m, "MinGRU").def(py::init<Weights>(), object("weight"));
  Class<LSTM, Layer>(m, "LSTM").def(py::init<Weights, Weights, Weights>(), object("input_weight"),
                                    object("bias"), object("state_weight"));
  Class<Chain, Layer>(m, "Chain").def(py::init<Layers>(), "layers"_a);
  Class<Branches, Layer>(m, "Branches").def(py::init<Layers>(), "layers"_a);
  py::enum_<Readout::Kind>(m, "Readout")
      .value("odds", Readout::odds)
      .value("squashed", Readout::squashed)
      .value("values", Readout::values)
      .value("none", Readout::none);
  Class<Choosing>(m, "Choosing")
      .def(py::init([](Shape choices, i64 parts, Readout::Kind kind, bool duelling, i64 atoms,
                       float low, float high) {
             return Choosing(choices, parts, {kind, duelling, atoms, low, high});
           }),
           "choices"_a, "parts"_a, "kind"_a = Readout::odds, "duelling"_a = false, "atoms"_a = 1,
           "low"_a = 0, "high"_a = 0);
  Class<Network>(m, "Network")
      .def(py::init<In, In, In, std::shared_ptr<Layer>, Choosing, std::optional<In>>(), "offset"_a,
           "scale"_a, "limit"_a, object("layers"), object("choosing"),
           "exploration"_a = py::none());
}

void bind_steps(py::module_& m) {
  Class<Step>(m, "Step").def("__call__", &Step::run, Unlocked());
  Class<Program>(m, "Program")
      .def(py::init<std::vector<std::shared_ptr<Step>>>(), "steps"_a)
      .def("run", &Program::run, "repeats"_a, Unlocked());
  Class<Sequels>(m, "Sequels").def(py::init<Observations, Flags>(), "observations"_a, "masks"_a);
  Class<Rollout>(m, "Rollout")
      .def(py::init<Observations, Flags, Actions, Out, Out, Out, Flags, Flags, Flags, Out, Out>(),
           "observations"_a, "masks"_a, "actions"_a, "log_probs"_a, "values"_a, "rewards"_a,
           "terminated"_a, "truncated"_a, "starts"_a, "final_values"_a, "states"_a);
  Class<Actor>(m, "Actor")
      .def(py::init<Engine, std::shared_ptr<Network>, Rollout, bool>(), object("engine"),
           object("network"), object("rollout"), "greedy"_a)
      .def("act", &Actor::act_all, "time"_a, "seed"_a, "first_index"_a, "first_step"_a, Unlocked())
      .def("settle", &Actor::settle_all, "time"_a, "final_observations"_a, Unlocked());
  Class<Collect>(m, "Collect")
      .def(py::init<Engine, std::shared_ptr<Network>, std::shared_ptr<EnvBatch>, Rollout, bool,
                    std::optional<Sequels>, std::optional<Array<const bool>>>(),
           object("engine"), object("network"), object("envs"), object("rollout"), "greedy"_a,
           "sequels"_a = py::none(), "needed"_a = py::none())
      .def("run", &Collect::run, "first_step"_a, Unlocked());
  m.def("action_uniforms", action_uniforms, "seed"_a, "first_index"_a, "first_step"_a, "out"_a,
        Unlocked());

  Class<HeadNames>(m, "HeadNames")
      .def_readonly("columns", &HeadNames::columns)
      .def_readonly("required_columns", &HeadNames::required_columns)
      .def_readonly("results", &HeadNames::results)
      .def_readonly("coefficients", &HeadNames::coefficients)
      .def_readonly("diagnostics", &HeadNames::diagnostics);
  m.def("head_names", head_names, "engine"_a);
  m.def("gradient_shards", gradient_shards, "rows"_a);
  Class<Samples>(m, "Samples")
      .def(py::init<decltype(Samples::observations), Array<const bool>, decltype(Samples::actions),
                    Array<const bool>, In>(),
           "observations"_a, "masks"_a, "actions"_a, "starts"_a, "states"_a);
  Class<Gradient>(m, "Gradient")
      .def(py::init<Engine, std::shared_ptr<Network>, const std::string&, Samples,
                    std::vector<std::optional<In>>, std::vector<In>,
                    std::vector<std::optional<Out>>, Out, Out>(),
           object("engine"), object("network"), "head"_a, object("samples"), "columns"_a,
           "coefficients"_a, "results"_a, "latest"_a, "totals"_a)
      .def("run", &Gradient::run, "rows"_a, Unlocked());

  Class<Optimiser, Step>(m, "Optimiser")
      .def(py::init([](const Engine& engine, Out parameters, In gradients, Out first, Out second,
                       Array<i64> steps, Array<i64> fault, In learning_rate,
                       const std::vector<Optimiser::Matrix>& matrices, double beta1, double beta2,
                       double epsilon, double max_gradient_norm, double muon_momentum,
                       double muon_rate, Out totals) {
             return std::make_shared<Optimiser>(
                 engine, parameters, gradients, first, second, steps, fault, learning_rate,
                 matrices,
                 OptimiserSettings{beta1, beta2, epsilon, max_gradient_norm, muon_momentum,
                                   muon_rate},
                 totals);
           }),
           "engine"_a, "parameters"_a, "gradients"_a, "first"_a, "second"_a, "steps"_a, "fault"_a,
           "learning_rate"_a, "matrices"_a, "beta1"_a, "beta2"_a, "epsilon"_a,
           "max_gradient_norm"_a, "muon_momentum"_a, "muon_rate"_a, "totals"_a);
  m.def("shuffle", shuffle, "pool"_a, "seed"_a, "stream"_a, "step"_a, "run"_a, "order"_a,
        Unlocked());
  m.def("draw_uniforms", draw_uniforms, "seed"_a, "stream"_a, "step"_a, "out"_a, Unlocked());
}

void bind_graphs(py::module_& m) {
  Class<FunctionNames>(m, "FunctionNames")
      .def_readonly("inputs", &FunctionNames::inputs)
      .def_readonly("results", &FunctionNames::results)
      .def_readonly("settings", &FunctionNames::settings)
      .def_readonly("diagnostics", &FunctionNames::diagnostics);
  m.def("function_names", function_names, "engine"_a);
  Class<Given>(m, "Given").def(py::init<decltype(Given::rows)>(), "rows"_a);
  Class<Forward>(m, "Forward")
      .def(py::init<std::shared_ptr<Network>, In, std::optional<i64>, bool, bool>(),
           object("network"), "observations"_a, "more"_a, "differentiated"_a, "learns"_a);
  Class<Call>(m, "Call").def(
      py::init<std::string, Shape, std::optional<Choosing>, std::vector<float>, bool>(),
      "function"_a, "inputs"_a, "choosing"_a, "settings"_a, "differentiated"_a);
  Class<Graph, Step>(m, "Graph")
      .def(py::init<Engine, i64, std::vector<Node>, std::map<i64, Out>, Out>(), object("engine"),
           "rows"_a, "nodes"_a, "kept"_a, "totals"_a);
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
      .def(py::init<std::shared_ptr<Pool>, ReplayStorage, ReplaySettings>(), object("pool"),
           object("storage"), object("settings"))
      .def("insert", &Replay::insert, "observations"_a, "actions"_a, "rewards"_a,
           "next_observations"_a, "terminated"_a, "truncated"_a, "next_masks"_a, "idle"_a,
           Unlocked())
      .def("sampling", &Replay::sampling, "indices"_a, "weights"_a, "batch"_a)
      .def("prioritising", &Replay::prioritising, "indices"_a, "values"_a, "errors"_a);
}

// Each is the twin of the Python function of the same name. It takes the arguments and then the
// results, and returns a step.
void bind_functions(py::module_& m) {
  py::list names;
  const auto bind = [&]<class... Arguments>(const char* name, void (*function)(Arguments...),
                                            auto... keywords) {
    const auto bound = [function](std::decay_t<Arguments>... arguments) {
      return step_of([=] { function(arguments...); });
    };
    m.def(name, bound, object("engine"), py::arg(keywords)...);
    names.append(name);
  };
  bind("gae", gae, "rewards", "values", "final_values", "terminated", "truncated", "ratios",
       "reward_scale", "gamma", "gae_lambda", "reward_clip", "rho_clip", "c_clip", "advantages",
       "returns", "mean", "variance", "explained_variance");
  bind("discounted_moments", discounted_moments, "rewards", "terminated", "truncated", "before",
       "gamma", "reward_clip", "after", "mean", "variance");
  bind("prioritise", prioritise, "advantages", "uniforms", "beta", "alpha", "rows", "weights");
  bind("standardise", standardise, "values", "mean", "variance", "standardised");
  bind("moments", moments, "rows", "mean", "variance");
  bind("blend", blend, "source", "target", "clock", "share", "interval", "blended");
  bind("perturb", perturb, "means", "deviations", "rows", "columns", "weights");
  bind("by_deviations", by_deviations, "by_weights", "rows", "columns", "gradient");
  bind("normals", normals, "key", "places", "values", "next_key");
  m.attr("functions") = py::tuple(names);
}

}  // namespace

PYBIND11_MODULE(_runner_native, m) {
  m.attr("source_digest") = kSourceDigest;
  Class<Pool>(m, "Pool")
      .def(py::init<int>(), "threads"_a)
      .def("set_spin", &Pool::set_spin, "microseconds"_a)
      .def_property_readonly("threads", &Pool::threads);
  m.def("instruction_sets", instruction_sets);
  Class<Engine>(m, "Engine")
      .def(py::init<const std::string&, std::shared_ptr<Pool>>(), "instruction_set"_a,
           object("pool"))
      .def("burn", &Engine::burn, "rounds"_a, Unlocked());
  bind_envs(m);
  bind_networks(m);
  bind_steps(m);
  bind_graphs(m);
  bind_replay(m);
  bind_functions(m);
}
