"""The Python is the truth: each kernel is compared with it before a run relies on it.

An edited function is caught by its source. The results are compared too, which catches a kernel
that is wrong on this machine, or a change in something that the function calls. That uses copies,
random weights and small random inputs, which reach branches (clipping, truncation) that a run's
first batch would not.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from runner.backends.eager.act import eager_collect
from runner.backends.eager.fit import EagerApply, EagerDifferentiate, EagerGradient, EagerOptimise
from runner.backends.faults import env_faults
from runner.backends.fused import bind
from runner.backends.fused.network import NoTwinError
from runner.backends.fused.trace import Trace
from runner.backends.fused.twins import require_unedited
from runner.backends.meters import Meters
from runner.backends.rollout import Rollout, Samples
from runner.backends.steps import Apply, Collect, Differentiate, Gradient
from runner.devices.gpu.unit import Gpu
from runner.envs.batch import Envs
from runner.envs.native import NativeEnvs
from runner.envs.noise import NoiseEnvs
from runner.extension import native
from runner.optim import optimiser as rules
from runner.optim.optimiser import Optimiser
from runner.policies import choices, distributions, layers
from runner.policies.estimator import Estimator
from runner.policies.policy import Policy
from runner.replay import PrioritizedReplay

# Runs one side on inputs drawn from the generator, and returns all that it computed.
Trial = Callable[[bool, torch.Generator], dict[str, Tensor]]

Scaled = TypeVar("Scaled", bound=Policy | Estimator)

_TIMES, _ENVS = 4, 24
_TOLERANCE = 1e-4
# Rounding can put one value on the other side of a ReLU or a clip; it does not do so twice running.
_TRIES = 2


def compare(what: str, trial: Trial) -> None:
    for seed in range(_TRIES):
        try:
            fused = trial(True, torch.Generator().manual_seed(seed))
        except (TypeError, ValueError) as error:
            raise NoTwinError(f"{what} and its kernel take other arguments") from error
        plain = trial(False, torch.Generator().manual_seed(seed))
        wrong = [
            name for name in plain if name not in fused or not _close(fused[name], plain[name])
        ]
        if not wrong:
            return
    raise NoTwinError(f"{what} differs from its kernel, in {wrong[0]}")


def _close(fused: Tensor, plain: Tensor) -> bool:
    fused, plain = fused.double(), plain.double()
    # A scalar is a mean of terms near 1, and may itself be near 0.
    size = plain.norm() + (1e-6 if plain.dim() else 0.1)
    return bool((fused - plain).norm() <= _TOLERANCE * size)


def _random_like(tensor: Tensor, generator: torch.Generator) -> Tensor:
    if tensor.dim() == 0 and not tensor.is_floating_point():  # a clock, on which all is due
        return torch.zeros_like(tensor)
    if tensor.dim() == 0:  # a coefficient or a variance: positive, and large enough to show
        return torch.empty(()).uniform_(0.2, 0.6, generator=generator)
    if tensor.is_floating_point():
        return torch.randn(tensor.shape, generator=generator)
    high = 2 if tensor.dtype == torch.bool else 256
    return torch.randint(high, tensor.shape, generator=generator).to(tensor.dtype)


@torch.no_grad()
def _random_copy(policy: Scaled, generator: torch.Generator) -> Scaled:
    policy = copy.deepcopy(policy)
    for parameter in policy.parameters():
        spread = 1 / math.sqrt(parameter.shape[-1]) if parameter.dim() > 1 else 0.1
        parameter.data = spread * _random_like(parameter, generator)
        parameter.grad = torch.zeros_like(parameter)
    policy.scaling.limited = True  # an env's units may be huge, and its scaling not yet found
    policy.scaling.limit.clamp_(max=10)
    if hasattr(policy, "exploration"):
        policy.get_buffer("exploration").fill_(0.5)
    return policy


def _scalars(meters: Meters) -> dict[str, Tensor]:
    return {name: torch.tensor(mean) for name, mean in meters.take_means().items()}


def _policy_functions(policy: Policy | Estimator) -> list[Callable[..., Any]]:
    """All of our Python that a fused network stands in for."""
    kinds = {type(module) for module in policy.modules()}
    forwards = [kind.forward for kind in kinds if not kind.__module__.startswith("torch.")]
    space = policy.spaces.actions
    choice = {
        "odds": distributions.Categorical if space.choices else distributions.Gaussian,
        "values": choices.ActionValues,
        "squashed": choices.Squashed,
    }[space.readout.kind]
    methods = [member for member in vars(choice).values() if callable(member)]
    return [*forwards, *methods, layers.through, layers.Memory.take, Policy.choice]


def collect(step: Collect, engine: native.Engine) -> None:
    require_unedited(*_policy_functions(step.policy), type(step.envs.spaces.actions).for_env)

    def trial(fused: bool, generator: torch.Generator) -> dict[str, Tensor]:
        seed = generator.initial_seed()
        envs: Envs = NoiseEnvs(step.envs.spaces, _ENVS, seed)  # one in Python may be dear to make
        if isinstance(step.envs, NativeEnvs):
            config = step.envs.config
            envs = config.make(-(-_ENVS // config.agents), seed, 0, native.Pool(1))
        rollout = Rollout.zeros(
            _TIMES,
            envs.count,
            envs.spaces,
            state_size=step.policy.state_size,
            sequels=step.rollout.sequels,
        )
        rollout.states.uniform_(-1, 1, generator=generator)
        small = Collect(_random_copy(step.policy, generator), envs, rollout, step.greedy)
        run = bind.collect(small, engine) if fused else eager_collect(small)
        with env_faults(envs, rollout):
            run(0)
        return vars(rollout)

    compare("the policy in Python", trial)


def apply(step: Apply, kernel: Callable[[Apply], Callable[[], None]]) -> None:
    require_unedited(step.function)
    # Each length shrinks, and lengths that differ by one (times, with a bootstrap) still do.
    tensors = [*step.inputs.values(), *step.outputs.values()]
    shorter: dict[int, int] = {}
    for length in sorted({length for tensor in tensors for length in tensor.shape}):
        shorter[length] = shorter[length - 1] + 1 if length - 1 in shorter else min(length, 19)

    def trial(fused: bool, generator: torch.Generator) -> dict[str, Tensor]:
        inputs, outputs = (
            {
                name: _random_like(
                    torch.empty([shorter[n] for n in tensor.shape], dtype=tensor.dtype), generator
                )
                for name, tensor in group.items()
            }
            for group in (step.inputs, step.outputs)
        )
        small = replace(step, inputs=inputs, outputs=outputs)
        (kernel(small) if fused else EagerApply(small))()
        return outputs

    compare(f"{bind.name_of(step.function)} in Python", trial)


@torch.no_grad()
def _random_samples(
    like: Samples, policy: Policy, generator: torch.Generator
) -> tuple[Samples, Tensor]:
    """With actions that the policy chose, and their log-probabilities."""
    rows, space = _TIMES * _ENVS, policy.spaces.actions
    observations = _random_like(
        like.observations.new_empty(rows, *like.observations.shape[1:]), generator
    )
    spread = 1 if observations.is_floating_point() else 100
    policy.scaling.offset.uniform_(-spread, spread, generator=generator)
    policy.scaling.scale.uniform_(0.5 / spread, 1.5 / spread, generator=generator)
    masks = _random_like(like.masks.new_empty(rows, space.mask_size), generator)
    if space.masked:
        masks[:, [end - 1 for end in accumulate(space.choices)]] = True
    starts = torch.rand(rows, generator=generator) < 0.2
    states = torch.randn(_ENVS, policy.state_size, generator=generator)
    choice = distributions.distribution(space, policy(observations, states, starts)[0], masks)
    actions = choice.sample(torch.rand(rows, space.parts, generator=generator))
    return Samples(observations, masks, actions, starts, states), choice.log_prob(actions)


def gradient(step: Gradient, engine: native.Engine) -> None:
    require_unedited(step.loss, *_policy_functions(step.policy))

    def trial(fused: bool, generator: torch.Generator) -> dict[str, Tensor]:
        policy = _random_copy(step.policy, generator)
        samples, log_probs = _random_samples(step.samples, policy, generator)
        # Log-probabilities near the policy's, so that ratios fall on both sides of any clip.
        columns = {
            name: _random_like(log_probs, generator) + (log_probs if "log_prob" in name else 0)
            for name in step.columns
        }
        outputs = {
            name: torch.zeros(log_probs.shape[: kept.dim()]) for name, kept in step.outputs.items()
        }
        # Every term gets a weight that shows, even one that this run has set to 0.
        coefficients = {name: _random_like(c, generator) for name, c in step.coefficients.items()}
        small = Gradient(policy, step.loss, samples, columns, coefficients, outputs)
        meters = Meters()
        run = bind.gradient(small, engine, meters) if fused else EagerGradient(small, meters)
        run(torch.arange(_TIMES * _ENVS).view(_TIMES, _ENVS).T.flatten())
        gradients = [p.grad.flatten() for p in policy.parameters() if p.grad is not None]
        return {"the gradient": torch.cat(gradients), **outputs, **_scalars(meters)}

    compare(f"{bind.name_of(step.loss)} or the policy in Python", trial)


def differentiate(step: Differentiate, engine: native.Engine) -> None:
    given = cast(dict[str, Policy | Estimator], step.networks)  # no others can have been bound
    require_unedited(*Trace(step, engine).heads)
    require_unedited(*{f: None for network in given.values() for f in _policy_functions(network)})
    rows, fewest = _TIMES * _ENVS, min(given[step.learn[0]].spaces.actions.choices, default=1)

    def trial(fused: bool, generator: torch.Generator) -> dict[str, Tensor]:
        networks = {name: _random_copy(network, generator) for name, network in given.items()}
        for network in networks.values():
            network.scaling.offset.zero_()
            network.scaling.scale.fill_(1)
        tensors, outputs = (
            {
                name: _random_like(t.new_empty(rows, *t.shape[1:]), generator)
                for name, t in group.items()
            }
            for group in (step.tensors, step.outputs)
        )
        tensors = {name: t % fewest if t.dtype == torch.int64 else t for name, t in tensors.items()}
        small, meters = replace(step, networks=networks, tensors=tensors, outputs=outputs), Meters()
        (
            bind.differentiate(small, engine, meters)
            if fused
            else EagerDifferentiate(small, meters)
        )()
        gradients = {
            f"the gradient of {name}": torch.cat(
                [p.grad.flatten() for p in networks[name].parameters() if p.grad is not None]
            )
            for name in step.learn
        }
        return gradients | outputs | _scalars(meters)

    compare("the objective in Python", trial)


def replay(options: dict[str, Any], gpu: Gpu | None = None) -> None:
    """A small buffer with the same options, past its wrap."""
    features, parts = options["observation_shape"], options["action_shape"]

    def trial(fused: bool, generator: torch.Generator) -> dict[str, Tensor]:
        sizes = {"capacity": 3 * _ENVS, "num_envs": 3, "max_batch_size": _ENVS}
        small: dict[str, Any] = {**options, **sizes, "memory_budget": None}
        small |= {"device": gpu.device, "kernels": gpu} if gpu and fused else {"kernels": fused}
        buffer = PrioritizedReplay(**small)

        def flags(*row: int) -> Tensor:
            return torch.rand(_TIMES * _ENVS, *row, generator=generator) < 0.2

        buffer.insert(
            flags(features).float(),
            flags(parts).to(options["action_dtype"]),
            flags().float(),
            flags(features).float(),
            flags(),
            flags(),
            next_masks=flags(options["mask_size"]) if options["mask_size"] else None,
        )
        buffer.update_priorities(
            buffer.sample_indices(_ENVS), torch.randn(_ENVS, generator=generator)
        )
        return {name: tensor.cpu() for name, tensor in vars(buffer.sample(_ENVS)).items()}

    compare("replay in Python", trial)


def optimise(optimiser: Optimiser, engine: native.Engine) -> None:
    require_unedited(type(optimiser).step, rules.orthogonalise)

    def trial(fused: bool, generator: torch.Generator) -> dict[str, Tensor]:
        shapes = ((24, 7), (24,), (9, 24), (9,))
        module = torch.nn.ParameterList(torch.randn(s, generator=generator) for s in shapes)
        small = Optimiser(optimiser.config, module, list(module)[::2])
        small.learning_rate.fill_(1)
        meters = Meters()
        run = bind.optimise(small, engine, meters) if fused else EagerOptimise(small, meters)
        for spread in (1, 0.01, 10):  # with and without clipping
            small.flat.gradients.normal_(0, spread, generator=generator)
            run()
        return {"the weights": small.flat.parameters, **small.state(), **_scalars(meters)}

    compare("the optimiser in Python", trial)
