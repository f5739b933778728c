"""The steps that run on the engine: acting, a policy's gradient, and an off-policy objective.

Each gives the engine the functions that the torch backend calls.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from runner.backends.eager.act import choose
from runner.backends.eager.fit import (
    ScalarLog,
    learning_networks,
    loss_results,
    objective_results,
    sample_columns,
    set_gradients,
    set_mode,
)
from runner.backends.fused.bind import Counted
from runner.backends.meters import Meters
from runner.backends.steps import Collect, Differentiate, Gradient, Tensors
from runner.backends.stepwise import Stepwise
from runner.devices.compute import PLAIN
from runner.engine.computation import GRAD_STATE, STATE, Computation
from runner.engine.executable import Executable, shared
from runner.engine.refusal import UnsupportedError, unrecorded
from runner.engine.traced import Traced
from runner.envs.actions import Actions
from runner.envs.native import NativeEnvs
from runner.errors import TrainingError
from runner.extension import native
from runner.optim.flat import pin
from runner.policies.policy import Policy

# Is told why a step cannot stay on the engine, and returns the same step in torch.
Leave = Callable[[str], Callable[..., None]]


def failed_checks(error: native.CheckError) -> TrainingError:
    return TrainingError(f"{error}. With backend=torch, the error shows the values.")


def _highest_action(space: Actions) -> int:
    return min(space.choices, default=1) - 1


def _reseed(batch: native.Batch) -> None:
    """From torch's generator, which the run's seed starts and its checkpoints save."""
    batch.reseed(int(torch.randint(2**62, ())))


class RecordedStep:
    def __init__(self, computation: Computation, engine: native.Engine, leave: Leave) -> None:
        for module in computation.code:
            for parameter in module.parameters() if isinstance(module, nn.Module) else ():
                pin(parameter)
        self._engine, self._leave = engine, leave
        self._plain: Callable[..., None] | None = None
        self._traced = Traced(computation, engine, self._bind)

    def __call__(self, *arguments: Any) -> None:
        raise NotImplementedError

    def _bind(self, executable: Executable) -> Any:
        raise NotImplementedError

    def _kernel(self, rows: int) -> Any:
        """None, once the step has left for torch."""
        try:
            return None if self._plain else self._traced.kernel(rows)
        except UnsupportedError as reason:
            self._plain = self._leave(str(reason))
            return None

    def release(self) -> None:
        """Ends its cycles of references. It cannot run after this."""
        vars(self).clear()

    def record_again(self) -> None:
        try:
            if not self._plain:
                self._traced.record_again()
        except UnsupportedError as reason:
            self._plain = self._leave(f"{reason}. Warning: the latest updates have missed that")


class Acting(RecordedStep):
    """A native env is stepped inside the kernel, and any other between its calls."""

    # In the order of Actor's columns, in native/kernels/actor.hpp.
    _RESULTS = ("actions", "log_probs", "values", "next_state")

    def __init__(self, step: Collect, engine: native.Engine, leave: Leave) -> None:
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
            rows_apart=True,
        )
        step.policy.eval()
        super().__init__(computation, engine, leave)

    @torch.no_grad()
    def _act(self, inputs: Tensors) -> Tensors:
        self._step.policy.eval()
        return dict(zip(self._RESULTS, choose(self._step, PLAIN, *inputs.values()), strict=True))

    def _bind(self, executable: Executable) -> Callable[[int], None]:
        step, plan, columns = self._step, executable.native, executable.columns({})
        arrays = {name: shared(tensor) for name, tensor in vars(step.rollout).items()}
        del arrays["idle"], arrays["unfinished"]
        following = native.Sequels(arrays.pop("next_observations"), arrays.pop("next_masks"))
        rollout = native.Rollout(**arrays)
        if not isinstance(step.envs, NativeEnvs):
            return Stepwise(
                step.envs, step.rollout, native.Actor(self._engine, plan, columns, rollout)
            )
        sequels = following if step.rollout.sequels else None
        return native.Collect(
            self._engine, plan, columns, step.envs.batch, rollout, sequels, step.needed
        ).run

    def __call__(self, first_step: int) -> None:
        set_mode(self._step.policy, training=False)
        try:
            if run := self._kernel(self._step.envs.count) or self._plain:
                run(first_step)
        except native.CheckError as error:
            raise failed_checks(error) from None


class PolicyGradient(RecordedStep):
    def __init__(self, step: Gradient, engine: native.Engine, meters: Meters, leave: Leave) -> None:
        self._step, self._log = step, ScalarLog(meters, unrecorded)
        samples, recurrent = step.samples, step.policy.state_size > 0
        self._inputs = sample_columns(step) | dict.fromkeys(
            [STATE, GRAD_STATE] * recurrent, samples.states
        )
        self._steps = len(samples.starts) // len(samples.states) if recurrent else 1
        # In the minibatch's order. A sample may be drawn twice, so one thread stores them.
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
        super().__init__(computation, engine, leave)

    @torch.enable_grad()
    def _minibatch(self, batch: Tensors) -> Tensors:
        set_mode(self._step.policy, training=True)
        results, _ = loss_results(self._step, PLAIN, batch)
        set_gradients([self._step.policy], results["loss"])
        return self._kept(results)

    @torch.enable_grad()
    def _one_step(self, batch: Tensors) -> Tensors:
        """One step of backpropagation through time, which the engine repeats along a sequence."""
        set_mode(self._step.policy, training=True)
        before = batch[STATE].requires_grad_()
        results, after = loss_results(self._step, PLAIN, {**batch, STATE: before.clone()})
        with_later_steps = results["loss"] + (after * batch[GRAD_STATE]).sum()
        (grad_before,) = set_gradients([self._step.policy], with_later_steps, [before])
        return {**self._kept(results), STATE: after, GRAD_STATE: grad_before}

    def _kept(self, results: Tensors) -> Tensors:
        self._log.add(results)
        for name, output in self._step.outputs.items():
            if not output.dim():
                output.copy_(results[name].detach())
        return {name: results[name] for name in self._results}

    def _bind(self, executable: Executable) -> Callable[[Any], None]:
        columns = executable.columns(self._inputs | self._results)
        batch = native.Batch(self._engine, executable.native, columns, self._steps, 0)
        totals, is_random = self._log.latest, executable.is_random
        kept = [(self._step.outputs[name].numpy(), t.numpy()) for name, t in self._results.items()]

        def run(rows: Any) -> None:
            if is_random:
                _reseed(batch)
            batch.run_rows(rows)
            totals.count += 1
            for output, results in kept:
                output[rows] = results[: len(rows)]

        return run

    def __call__(self, rows: Tensor) -> None:
        indices = rows.numpy()
        try:
            if kernel := self._kernel(len(indices)):
                kernel(indices)
            elif self._plain:
                self._plain(rows)
        except native.CheckError as error:
            raise failed_checks(error) from None


class Objective(RecordedStep):
    def __init__(
        self, step: Differentiate, engine: native.Engine, meters: Meters, leave: Leave
    ) -> None:
        self._step, self._log = step, ScalarLog(meters, unrecorded)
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
        super().__init__(computation, engine, leave)

    @torch.enable_grad()
    def _differentiate(self, batch: Tensors) -> Tensors:
        learning = learning_networks(self._step)
        results = objective_results(self._step, PLAIN, batch)
        set_gradients(learning, next(iter(results.values())))
        self._log.add(results)
        return {f"result {name}": results[name] for name in self._step.outputs}

    def _bind(self, executable: Executable) -> tuple[Counted, native.Batch | None]:
        outputs = {f"result {name}": tensor for name, tensor in self._step.outputs.items()}
        columns = executable.columns({**self._step.tensors, **outputs})
        batch = native.Batch(self._engine, executable.native, columns, 1, self._rows)
        return Counted(batch, self._log.latest), batch if executable.is_random else None

    def current(self) -> Callable[[], None]:
        """What runs the step, any number of times, while no Python runs."""
        if not (kernel := self._kernel(self._rows)):
            assert self._plain
            return self._plain
        run: Counted = kernel[0]
        if random_batch := kernel[1]:
            _reseed(random_batch)
        return run

    def __call__(self) -> None:
        try:
            self.current()()
        except native.CheckError as error:
            raise failed_checks(error) from None
