"""The steps that run on the engine: `Collect`, `Act`, `Gradient` and `Differentiate`.

Each gives the engine the same functions that the torch backend calls.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from runner.backends.eager import update
from runner.backends.eager.collect import EnvLoop, select_actions
from runner.backends.fused.kernels import CountedKernel
from runner.backends.meters import Meters
from runner.backends.steps import Act, ActionKey, Collect, Differentiate, Gradient, Tensors
from runner.devices.compute import PLAIN
from runner.engine.computation import GRAD_STATE, STATE, Computation
from runner.engine.executable import Executable, shared
from runner.engine.refusal import UnsupportedError
from runner.engine.traced import Traced
from runner.envs.actions import Actions
from runner.envs.native import NativeEnvs
from runner.extension import native
from runner.optim.flat import pin
from runner.policies.policy import Policy

# Takes the reason why a step cannot stay on the engine, and returns the same step in torch.
FallBack = Callable[[str], Callable[..., None]]


def _highest_action(space: Actions) -> int:
    return min(space.choices, default=1) - 1


def _reseed(batch: native.Batch) -> None:
    """Seeds from torch's generator, which follows the run's seed and is in its checkpoints."""
    batch.reseed(int(torch.randint(2**62, ())))


class RecordedStep:
    __call__: Callable[..., None]
    _bind: Callable[..., Callable[..., None]]  # takes an `Executable`, and returns its kernel

    def __init__(
        self, computation: Computation, engine: native.Engine, fall_back: FallBack
    ) -> None:
        for module in computation.code:
            for parameter in module.parameters() if isinstance(module, nn.Module) else ():
                pin(parameter)
        self._engine, self._fall_back = engine, fall_back
        self._eager: Callable[..., None] | None = None
        self._traced = Traced(computation, engine, self._bind)

    def _current(self, rows: int) -> Callable[..., None]:
        """Returns the kernel for this many rows, or the torch step after a fallback."""
        try:
            return self._eager or self._traced.kernel(rows)
        except UnsupportedError as reason:
            self._eager = self._fall_back(str(reason))
            return self._eager

    def release(self) -> None:
        """Breaks the step's reference cycles. The step cannot run afterwards."""
        vars(self).clear()

    def record_again(self) -> None:
        try:
            if not self._eager:
                self._traced.record_again()
        except UnsupportedError as reason:
            self._eager = self._fall_back(f"{reason}. Warning: recent updates missed the change")


class _RecordedPolicy(RecordedStep):
    """Records how the policy chooses the actions of one step."""

    # In the order of Actor's columns, in native/kernels/actor.hpp.
    _RESULTS = ("actions", "log_probs", "values", "next_state")

    def __init__(self, step: Collect | Act, engine: native.Engine, fall_back: FallBack) -> None:
        self._step, rollout = step, step.rollout
        inputs = {
            "observations": rollout.observations[0],
            "state": rollout.states[0],
            "masks": rollout.masks[0],
            "uniforms": rollout.actions[0].float(),
        }
        computation = Computation(
            self._act,
            inputs,
            self._RESULTS,
            [step.policy],
            0,
            fractions=["uniforms"],
            independent_rows=True,
        )
        step.policy.eval()
        super().__init__(computation, engine, fall_back)

    @torch.no_grad()
    def _act(self, inputs: Tensors) -> Tensors:
        self._step.policy.eval()
        results = select_actions(self._step, PLAIN, *inputs.values())
        return dict(zip(self._RESULTS, results, strict=True))

    def _native_rollout(self) -> native.Rollout:
        unused = ("idle", "unfinished", "next_observations", "next_masks")
        tensors = vars(self._step.rollout).items()
        return native.Rollout(**{name: shared(t) for name, t in tensors if name not in unused})


class RecordedCollect(_RecordedPolicy):
    """A C++ env is stepped inside the kernel, and a Python env between calls of the kernel."""

    _step: Collect

    def _bind(self, executable: Executable) -> Callable[[int], None]:
        step, plan, columns = self._step, executable.native, executable.columns({})
        rollout = self._native_rollout()
        if not isinstance(step.envs, NativeEnvs):
            actor = native.Actor(self._engine, plan, columns, rollout)
            return EnvLoop(step.envs, step.rollout, actor)
        next_arrays = shared(step.rollout.next_observations), shared(step.rollout.next_masks)
        has_next = step.rollout.has_next_observations
        for_replay = native.NextObservations(*next_arrays) if has_next else None
        return native.Collect(
            self._engine, plan, columns, step.envs.batch, rollout, for_replay, step.needed
        ).run

    def __call__(self, first_step: int) -> None:
        update.set_mode(self._step.policy, training=False)
        self._current(self._step.envs.count)(first_step)


class RecordedAct(_RecordedPolicy):
    def _bind(self, executable: Executable) -> Callable[[ActionKey, int], None]:
        columns, rollout = executable.columns({}), self._native_rollout()
        actor = native.Actor(self._engine, executable.native, columns, rollout)
        return lambda key, count: actor.act(0, *key, count)

    def __call__(self, key: ActionKey, count: int) -> None:
        self._current(self._step.rollout.actions.shape[1])(key, count)


class RecordedGradient(RecordedStep):
    def __init__(
        self, step: Gradient, engine: native.Engine, meters: Meters, fall_back: FallBack
    ) -> None:
        self._step, self._log = step, update.ScalarLog(meters, recorded=True)
        samples, recurrent = step.samples, step.policy.state_size > 0
        states = dict.fromkeys([STATE, GRAD_STATE], samples.states) if recurrent else {}
        self._inputs = update.sample_columns(step) | states
        self._steps = len(samples.starts) // len(samples.states) if recurrent else 1
        # These are in minibatch order. A sample may be drawn twice, so one thread scatters them.
        self._results = {name: torch.zeros_like(t) for name, t in step.outputs.items() if t.dim()}
        computation = Computation(
            self._one_step if recurrent else self._minibatch,
            self._inputs,
            [*self._results],
            [step.loss, step.policy, step.coefficients],
            step.minibatch_size or len(samples.starts),
            _highest_action(step.policy.spaces.actions),
            steps=self._steps,
            on_sequences=self._minibatch if recurrent else None,
        )
        super().__init__(computation, engine, fall_back)

    @torch.enable_grad()
    def _minibatch(self, batch: Tensors) -> Tensors:
        update.set_mode(self._step.policy, training=True)
        results, _ = update.loss_results(self._step, PLAIN, batch)
        update.set_gradients([self._step.policy], results["loss"])
        return self._store_results(results)

    @torch.enable_grad()
    def _one_step(self, batch: Tensors) -> Tensors:
        """One step of backpropagation through time, which the engine repeats along a sequence."""
        update.set_mode(self._step.policy, training=True)
        before = batch[STATE].requires_grad_()
        results, after = update.loss_results(self._step, PLAIN, {**batch, STATE: before.clone()})
        with_later_steps = results["loss"] + (after * batch[GRAD_STATE]).sum()
        (grad_before,) = update.set_gradients([self._step.policy], with_later_steps, [before])
        return {**self._store_results(results), STATE: after, GRAD_STATE: grad_before}

    def _store_results(self, results: Tensors) -> Tensors:
        self._log.add(results)
        for name, output in self._step.outputs.items():
            if not output.dim():
                output.copy_(results[name].detach())
        return {name: results[name] for name in self._results}

    def _bind(self, executable: Executable) -> Callable[[Tensor], None]:
        columns = executable.columns(self._inputs | self._results)
        batch = native.Batch(self._engine, executable.native, columns, self._steps, 0)
        totals, is_random = self._log.latest, executable.is_random
        kept = [(self._step.outputs[name].numpy(), t.numpy()) for name, t in self._results.items()]

        def run(indices: Tensor) -> None:
            rows = indices.numpy()
            if is_random:
                _reseed(batch)
            batch.run_rows(rows)
            totals.count += 1
            for output, results in kept:
                output[rows] = results[: len(rows)]

        return run

    def __call__(self, rows: Tensor) -> None:
        self._current(rows.numel())(rows)


class RecordedDifferentiate(RecordedStep):
    def __init__(
        self, step: Differentiate, engine: native.Engine, meters: Meters, fall_back: FallBack
    ) -> None:
        self._step, self._log = step, update.ScalarLog(meters, recorded=True)
        self._rows = len(next(iter(step.tensors.values())))
        policies = [network for network in step.networks.values() if isinstance(network, Policy)]
        computation = Computation(
            self._differentiate,
            step.tensors,
            [f"result {name}" for name in step.outputs],
            [step.objective, *step.networks.values()],
            self._rows,
            min((_highest_action(policy.spaces.actions) for policy in policies), default=0),
            fractions=["weights", "discounts"],
            owns_inputs=False,
        )
        super().__init__(computation, engine, fall_back)

    @torch.enable_grad()
    def _differentiate(self, batch: Tensors) -> Tensors:
        update.set_modes(self._step)
        results = update.objective_results(self._step, PLAIN, batch)
        update.set_objective_gradients(self._step, results)
        self._log.add(results)
        return {f"result {name}": results[name] for name in self._step.outputs}

    def _bind(self, executable: Executable) -> CountedKernel:
        outputs = {f"result {name}": tensor for name, tensor in self._step.outputs.items()}
        columns = executable.columns({**self._step.tensors, **outputs})
        batch = native.Batch(self._engine, executable.native, columns, 1, self._rows)
        return CountedKernel(batch, self._log.latest, batch if executable.is_random else None)

    def current(self) -> Callable[[], None]:
        """Returns the function that runs the step. It stays valid until other Python runs."""
        run = self._current(self._rows)
        if isinstance(run, CountedKernel) and run.to_reseed:
            _reseed(run.to_reseed)
        return run

    def __call__(self) -> None:
        self.current()()
