"""The C++ envs and kernels.

Arrays are used in place. Each must be contiguous and of exactly the given dtype (TypeError
otherwise) and shape (ValueError otherwise). An object keeps the arrays that it was built on.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]
_Integers: TypeAlias = NDArray[np.int64]
_Flags: TypeAlias = NDArray[np.bool_]
_Observations: TypeAlias = _Floats | NDArray[np.uint8]
_Columns: TypeAlias = Sequence[NDArray[Any] | None]
_Actions: TypeAlias = _Integers | _Floats

source_digest: str

class Pool:
    def __init__(self, threads: int) -> None: ...
    def set_resting(self, count: int) -> None: ...
    def set_spin(self, microseconds: int) -> None: ...
    threads: Final[int]

def instruction_sets() -> list[str]: ...

class Engine:
    def __init__(self, instruction_set: str, pool: Pool) -> None: ...
    def burn(self, rounds: int) -> float: ...

class EnvError(Exception): ...

class Parameter:
    name: Final[str]
    integer: Final[bool]
    initial: Final[float]
    low: Final[float]
    high: Final[float]

class Goal:
    size: Final[int]
    achieved_at: Final[int]
    desired_at: Final[int]
    tolerance: Final[float]
    hit_reward: Final[float]
    miss_reward: Final[float]
    terminates: Final[bool]
    def __init__(
        self,
        size: int,
        achieved_at: int,
        desired_at: int,
        tolerance: float,
        hit_reward: float,
        miss_reward: float,
        terminates: bool,
    ) -> None: ...

class Spec:
    goal: Final[Goal]
    observation_shape: Final[list[int]]
    observation_bytes: Final[bool]
    observation_low: Final[float]
    observation_high: Final[float]
    choices: Final[list[int]]
    masked: Final[bool]
    controls: Final[int]
    control_low: Final[float]
    control_high: Final[float]
    agents: Final[int]
    teams: Final[int]
    turn_based: Final[bool]
    max_steps: Final[int]
    picture_width: Final[int]
    picture_height: Final[int]

def env_names() -> list[str]: ...
def env_parameters(name: str, library: str = "") -> list[Parameter]: ...

class ActionPart:
    def __init__(self, low: float, high: float, centre: float = 0, radius: float = 1) -> None: ...

class ClassEnv:
    def __init__(
        self,
        function: int,
        raise_fault: Callable[[], None],
        interpreted: bool,
        params: NDArray[np.uint8],
        tables: NDArray[np.uint8],
        state_bytes: int,
        statistics: Sequence[str],
        observation_size: int,
        observation_bytes: bool,
        parts: Sequence[ActionPart],
        continuous: bool,
        masked: bool,
        agents: int,
        turn_based: bool = False,
    ) -> None: ...

class Canvas:
    def __init__(self, pixels: NDArray[np.uint8]) -> None: ...
    def rectangle(self, x: float, y: float, width: float, height: float, colour: int) -> None: ...
    def disc(self, x: float, y: float, radius: float, colour: int) -> None: ...
    def line(
        self, x0: float, y0: float, x1: float, y1: float, radius: float, colour: int
    ) -> None: ...
    def number(self, x: float, y: float, dot: float, value: int, colour: int) -> None: ...

class EnvKind:
    @overload
    def __init__(self, name: str, parameters: Mapping[str, float], library: str = "") -> None: ...
    @overload
    def __init__(self, name: str, env: ClassEnv) -> None: ...
    spec: Final[Spec]
    params: Final[bytes]
    state_bytes: Final[int]
    statistics: Final[list[str]]
    ignores_its_mask: Final[bool]

class EnvBatch:
    def __init__(
        self, kind: EnvKind, count: int, seed: int, first_index: int, pool: Pool
    ) -> None: ...
    first_episodes_only: bool
    resets: bool
    def to_move(self, agents: _Integers) -> None: ...
    def follow(self, kind: EnvKind) -> None: ...
    def reset(self, seed: int) -> None: ...
    def observe(self, observations: _Observations) -> None: ...
    def mask(self, legal: _Flags) -> None: ...
    def step(
        self,
        actions: _Actions,
        observations: _Observations,
        rewards: _Floats,
        terminated: _Flags,
        truncated: _Flags,
        final_observations: _Observations,
        skipped: _Flags | None = None,
    ) -> None: ...
    def draw(self, pictures: NDArray[np.uint8]) -> None: ...
    def take_totals(self) -> dict[str, float]: ...
    def state(self) -> dict[str, NDArray[Any]]: ...

class Step:
    def __call__(self) -> None: ...

class Program:
    def __init__(self, steps: Sequence[Step]) -> None: ...
    def run(self, repeats: int) -> list[float]: ...

class NextObservations:
    def __init__(self, observations: _Observations, masks: _Flags) -> None: ...

class Rollout:
    def __init__(
        self,
        observations: _Observations,
        masks: _Flags,
        actions: _Actions,
        log_probs: _Floats,
        values: _Floats,
        rewards: _Floats,
        terminated: _Flags,
        truncated: _Flags,
        starts: _Flags,
        final_values: _Floats,
        states: _Floats,
    ) -> None: ...

class Actor:
    def __init__(self, engine: Engine, plan: Plan, columns: _Columns, rollout: Rollout) -> None: ...
    def act(
        self, time: int, seed: int, first_index: int, first_step: int, count: int | None = None
    ) -> None: ...
    def finish_step(self, time: int, final_observations: _Observations) -> None: ...

class Collect:
    def __init__(
        self,
        engine: Engine,
        plan: Plan,
        columns: _Columns,
        envs: EnvBatch,
        rollout: Rollout,
        next_observations: NextObservations | None = None,
        needed: _Flags | None = None,
    ) -> None: ...
    def run(self, first_step: int) -> None: ...

def action_uniforms(seed: int, first_index: int, first_step: int, out: _Floats) -> None: ...

class Optimiser(Step):
    def __init__(
        self,
        engine: Engine,
        parameters: _Floats,
        gradients: _Floats,
        first: _Floats,
        second: _Floats,
        steps: _Integers,
        fault: _Integers,
        learning_rate: _Floats,
        matrices: Sequence[tuple[int, int, int]],
        beta1: float,
        beta2: float,
        epsilon: float,
        max_gradient_norm: float,
        muon_momentum: float,
        muon_rate: float,
        totals: _Floats,
    ) -> None: ...

class CheckError(Exception): ...

class Operation:
    def __init__(
        self,
        kind: str,
        function: str,
        out: int,
        count: int,
        depth: int,
        number: int,
        flags: int,
        tables: Sequence[NDArray[np.int32]],
    ) -> None: ...

class Sweep:
    def __init__(
        self, start: Sequence[Operation], body: Sequence[Operation], backward: bool
    ) -> None: ...

class Pass:
    def __init__(
        self,
        sweeps: Sequence[Sweep],
        first_sum: int,
        sums: int,
        maxima: int,
        after: Sequence[Operation],
    ) -> None: ...

class Plan:
    def __init__(
        self,
        slots: int,
        kept: int,
        uniform: int,
        groups: int,
        constants: _Floats,
        before: Sequence[Operation],
        passes: Sequence[Pass],
        checks: Sequence[str],
    ) -> None: ...

class Batch(Step):
    def __init__(
        self, engine: Engine, plan: Plan, columns: _Columns, steps: int, all_rows: int
    ) -> None: ...
    def run_rows(self, rows: _Integers) -> None: ...
    def reseed(self, seed: int, fixed_draw: float = 0) -> None: ...

def gradient_shards(rows: int) -> int: ...
def uniform_memory(engine: Engine, plan: Plan, columns: _Columns) -> _Floats: ...

class Expectations:
    def __init__(self, entries: Sequence[tuple[Any, Any, Any]], missing: object) -> None: ...
    def first_changed(self, start: int) -> int: ...

class ReplayStorage:
    def __init__(
        self,
        observations: _Observations | NDArray[np.int16],
        next_observations: _Observations | NDArray[np.int16],
        actions: _Actions,
        next_masks: _Flags,
        rewards: _Floats,
        terminated: _Flags,
        ended: _Flags,
        episodes: _Integers,
        playing: _Integers,
        tree: _Floats,
        largest: _Floats,
        beta: _Floats,
        inserted: _Integers,
        rejected: _Integers,
        key: _Integers,
    ) -> None: ...

class ReplaySettings:
    def __init__(
        self,
        alpha: float,
        epsilon: float,
        gamma: float,
        n_step: int,
        goal: Goal | None,
        final_goal: bool,
        relabelled: float,
    ) -> None: ...

class ReplayBatch:
    def __init__(
        self,
        observations: _Floats,
        actions: _Actions,
        returns: _Floats,
        discounts: _Floats,
        next_observations: _Floats,
        next_masks: _Flags,
    ) -> None: ...

class Replay:
    def __init__(self, pool: Pool, storage: ReplayStorage, settings: ReplaySettings) -> None: ...
    def insert(
        self,
        observations: _Observations,
        actions: _Actions,
        rewards: _Floats,
        next_observations: _Observations,
        terminated: _Flags,
        truncated: _Flags,
        next_masks: _Flags | None,
        idle: _Flags | None,
    ) -> None: ...
    def sampling(self, indices: _Integers, weights: _Floats, batch: ReplayBatch | None) -> Step: ...
    def prioritising(self, indices: _Integers, values: _Floats, errors: bool) -> Step: ...

def shuffle(pool: Pool, seed: int, stream: int, step: int, run: int, order: _Integers) -> None: ...
def draw_uniforms(seed: int, stream: int, step: int, out: _Floats) -> None: ...

# These are looked up by name. Each takes an engine, the arguments of the Python function of the
# same name, and then arrays for its results.
gae: Callable[..., Step]
discounted_moments: Callable[..., Step]
prioritise: Callable[..., Step]
standardise: Callable[..., Step]
moments: Callable[..., Step]
blend: Callable[..., Step]
perturb: Callable[..., Step]
grad_deviations: Callable[..., Step]
normals: Callable[..., Step]
