// Bindings only. _runner_native.pyi describes them; shapes and ranges are checked by what they
// bind.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "kernels/collect.hpp"
#include "kernels/dense.hpp"
#include "kernels/gradient.hpp"
#include "kernels/optimiser.hpp"
#include "kernels/shuffle.hpp"
#include "kernels/statistics.hpp"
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

// An object that is passed as a pointer: None would arrive as null.
py::arg object(const char* name) { return py::arg(name).none(false); }

void bind_envs(py::module_& m) {
  Class<Parameter>(m, "Parameter")
      .def_readonly("name", &Parameter::name)
      .def_readonly("integer", &Parameter::integer)
      .def_readonly("initial", &Parameter::initial)
      .def_readonly("low", &Parameter::low)
      .def_readonly("high", &Parameter::high);
  Class<Spec>(m, "Spec")
      .def_readonly("observation_size", &Spec::observation_size)
      .def_readonly("observation_low", &Spec::observation_low)
      .def_readonly("observation_high", &Spec::observation_high)
      .def_readonly("actions", &Spec::actions)
      .def_readonly("max_steps", &Spec::max_steps)
      .def_readonly("picture_width", &Spec::picture_width)
      .def_readonly("picture_height", &Spec::picture_height);
  m.def("env_names", [] {
    std::vector<std::string> names;
    for (const auto& entry : env_tables()) names.push_back(entry.first);
    return names;
  });
  m.def("env_parameters", env_parameters, "name"_a);
  Class<EnvKind>(m, "EnvKind")
      .def(py::init<const std::string&, std::map<std::string, double>>(), "name"_a, "parameters"_a)
      .def_property_readonly("spec", &EnvKind::spec)
      .def_property_readonly("state_bytes",
                             [](const EnvKind& kind) { return kind.table().state_bytes; });
  Class<EnvBatch>(m, "EnvBatch")
      .def(py::init<std::shared_ptr<EnvKind>, i64, u64, i64, std::shared_ptr<Pool>>(),
           object("kind"), "count"_a, "seed"_a, "first_index"_a, object("pool"))
      .def("reset", &EnvBatch::reset, "seed"_a, Unlocked())
      .def("observe", &EnvBatch::observe, "observations"_a, Unlocked())
      .def("step", &EnvBatch::step, "actions"_a, "observations"_a, "rewards"_a, "terminated"_a,
           "truncated"_a, "final_observations"_a, Unlocked())
      .def("draw", &EnvBatch::draw, "pictures"_a, Unlocked())
      .def("take_totals", &EnvBatch::take_totals);
}

void bind_networks(py::module_& m) {
  py::enum_<Activation>(m, "Activation")
      .value("none", Activation::none)
      .value("relu", Activation::relu);
  const Class<Layer> layer(m, "Layer");
  Class<Dense, Layer>(m, "Dense")
      .def(py::init<In, In, Out, Out, Activation>(), "weight"_a, "bias"_a, "weight_gradient"_a,
           "bias_gradient"_a, "activation"_a);
  Class<Network>(m, "Network")
      .def(py::init<In, In, In, std::vector<std::shared_ptr<Layer>>>(), "offset"_a, "scale"_a,
           "limit"_a, "layers"_a);
}

void bind_steps(py::module_& m) {
  Class<Collect>(m, "Collect")
      .def(py::init([](const Engine& engine, std::shared_ptr<Network> network,
                       std::shared_ptr<EnvBatch> envs, Out observations, Array<i64> actions,
                       Out log_probs, Out values, Out rewards, Array<bool> terminated,
                       Array<bool> truncated, Out final_values, bool greedy) {
             return std::make_shared<Collect>(engine, network, envs,
                                              Rollout{observations, actions, log_probs, values,
                                                      rewards, terminated, truncated, final_values},
                                              greedy);
           }),
           "engine"_a, object("network"), object("envs"), "observations"_a, "actions"_a,
           "log_probs"_a, "values"_a, "rewards"_a, "terminated"_a, "truncated"_a, "final_values"_a,
           "greedy"_a)
      .def("run", &Collect::run, "first_step"_a, Unlocked());
  m.def("action_uniforms", action_uniforms, "seed"_a, "first_index"_a, "first_step"_a, "out"_a,
        Unlocked());

  Class<HeadNames>(m, "HeadNames")
      .def_readonly("columns", &HeadNames::columns)
      .def_readonly("coefficients", &HeadNames::coefficients)
      .def_readonly("diagnostics", &HeadNames::diagnostics);
  m.def("head_names", head_names, "engine"_a);
  m.def("gradient_shards", gradient_shards, "rows"_a);
  Class<Gradient>(m, "Gradient")
      .def(py::init<Engine, std::shared_ptr<Network>, const std::string&, In,
                    std::vector<Gradient::Column>, std::vector<In>, Out>(),
           "engine"_a, object("network"), "head"_a, "inputs"_a, "columns"_a, "coefficients"_a,
           "totals"_a)
      .def("run", &Gradient::run, "rows"_a, Unlocked());

  Class<Optimiser>(m, "Optimiser")
      .def(py::init([](const Engine& engine, Out parameters, In gradients, Out first, Out second,
                       Array<i64> steps, In learning_rate,
                       const std::vector<Optimiser::Matrix>& matrices, double beta1, double beta2,
                       double epsilon, double max_gradient_norm, double muon_momentum,
                       double muon_rate, Out totals) {
             return std::make_shared<Optimiser>(
                 engine, parameters, gradients, first, second, steps, learning_rate, matrices,
                 OptimiserSettings{beta1, beta2, epsilon, max_gradient_norm, muon_momentum,
                                   muon_rate},
                 totals);
           }),
           "engine"_a, "parameters"_a, "gradients"_a, "first"_a, "second"_a, "steps"_a,
           "learning_rate"_a, "matrices"_a, "beta1"_a, "beta2"_a, "epsilon"_a,
           "max_gradient_norm"_a, "muon_momentum"_a, "muon_rate"_a, "totals"_a)
      .def("run", &Optimiser::run, Unlocked());
  m.def("shuffle", shuffle, "pool"_a, "seed"_a, "stream"_a, "step"_a, "run"_a, "order"_a,
        Unlocked());
}

// Each is the twin of the Python function of the same name: its arguments, then its results.
void bind_functions(py::module_& m) {
  m.def("gae", gae, "engine"_a, "rewards"_a, "values"_a, "final_values"_a, "terminated"_a,
        "truncated"_a, "gamma"_a, "gae_lambda"_a, "reward_clip"_a, "reward_scale"_a, "advantages"_a,
        "returns"_a, "mean"_a, "variance"_a, "explained_variance"_a, Unlocked());
  m.def("standardise", standardise, "engine"_a, "values"_a, "mean"_a, "variance"_a,
        "standardised"_a, Unlocked());
  m.def("moments", moments, "engine"_a, "rows"_a, "mean"_a, "variance"_a, Unlocked());
  m.attr("functions") = py::make_tuple("gae", "standardise", "moments");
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
  bind_functions(m);
}
