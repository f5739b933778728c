"""Steps a tile of worlds of a `runner.Env`, as native/core/env_table.hpp does for a C++ env.

The same functions run compiled and uncompiled. Numba treats the variables that they close over as
constants, and drops the branches that those rule out.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from runner.envs.classes.blueprint import Blueprint
from runner.envs.classes.layout import WORD

# The words of a call, in the order of EnvKind::call_class in native/core/env_kind.cpp. `_ROWS` is
# the address of the actions, the observations, the masks or the agents to move.
_OPERATION, _COUNT, _SEED, _FIRST_INDEX, _FIRST_EPISODES_ONLY, _PARAMS, _TABLES = range(7)
_STATES, _TOTALS, _ROWS, _REWARDS, _TERMINATED, _TRUNCATED, _FINALS, _RESETS = range(7, 15)
_WORDS = _RESETS + 1
_RESET, _STEP, _OBSERVE, _MASK, _TO_MOVE = range(5)
_EPISODES, _RETURN, _LENGTH, _FIRST_METRIC = range(4)

ObjectAt = Callable[[int, int], Any]  # takes the addresses of a world and of the tables
ArrayAt = Callable[[int, tuple[int, ...], Any], Any]  # takes an address, a shape and a dtype


def _require_none(result: Any) -> None:
    if result is not None:
        raise ValueError("observe must write into `out`, as in out[:] = ..., and return nothing")


def _require_flag(terminated: Any) -> None:
    if isinstance(terminated, float):
        raise ValueError("step returned a float as `terminated`, which is its last value, a bool")


def _metric_adder(names: tuple[str, ...]) -> Callable[[Any, Any, int], None]:
    """Chains one function for each metric, because Numba needs each name as a constant."""
    if not names:
        return lambda env, totals, agents: None
    add_others, name, column = _metric_adder(names[:-1]), names[-1], _FIRST_METRIC + len(names) - 1

    def add_metrics(env: Any, totals: Any, agents: int) -> None:
        add_others(env, totals, agents)
        totals[column] += agents * float(getattr(env, name))

    return add_metrics


def tile_function(
    blueprint: Blueprint, env_at: ObjectAt, generator_at: ObjectAt, array_at: ArrayAt
) -> Callable[[int], None]:
    """Returns the function that the kernels call, with the address of a call's words."""
    agents, joint, size = blueprint.agents, blueprint.joint, blueprint.layout.size
    observations, actions = blueprint.spaces.observations, blueprint.spaces.actions
    observation_shape, observation_dtype = observations.fields[0].shape, observations.dtype
    action_shape, action_dtype = actions.shape, actions.dtype
    continuous = not actions.choices
    masked, mask_size, turn_based = actions.masked, actions.mask_size, blueprint.turn_based
    row_size, row_bytes = observations.size, observations.size * observations.dtype.itemsize
    world_words, parameter_words = size // WORD, blueprint.parameter_bytes // WORD
    add_metrics, columns = _metric_adder(blueprint.metrics), _FIRST_METRIC + len(blueprint.metrics)

    def copy_words(source: int, target: int, count: int) -> None:
        old, new = array_at(source, (count,), np.int64), array_at(target, (count,), np.int64)
        for i in range(count):
            new[i] = old[i]

    def begin_episode(call: Any, world: int) -> None:
        copy_words(call[_PARAMS], world, parameter_words)
        env = env_at(world, call[_TABLES])
        env._episode_return = 0.0
        env._episode_length = 0
        env.reset(generator_at(world, 0))

    def observe(env: Any, address: int) -> None:
        for agent in range(agents):
            row = address + agent * row_bytes
            array_at(row, (row_size,), observation_dtype).fill(0)
            if joint:
                result = env.observe(agent, array_at(row, observation_shape, observation_dtype))
            else:
                result = env.observe(array_at(row, observation_shape, observation_dtype))
            _require_none(result)

    def step(call: Any) -> None:
        count = call[_COUNT]
        given = array_at(call[_ROWS], (count,) + action_shape, action_dtype)  # noqa: RUF005
        chosen = given.astype(np.float64) if continuous else given  # like any other float
        rewards = array_at(call[_REWARDS], (count,), np.float32)
        terminations = array_at(call[_TERMINATED], (count,), np.bool_)
        truncations = array_at(call[_TRUNCATED], (count,), np.bool_)
        all_totals = array_at(call[_TOTALS], (count // agents, columns), np.float64)
        for index in range(count // agents):
            world, first = call[_STATES] + index * size, index * agents
            env, rng = env_at(world, call[_TABLES]), generator_at(world, 0)
            if joint:
                own = rewards[first : first + agents]
                own.fill(0)
                terminated = env.step(chosen[first : first + agents], own, rng)
            else:
                rewards[first], terminated = env.step(chosen[first], rng)
            _require_flag(terminated)
            env._episode_length += 1
            truncated = env._episode_length >= env.max_steps and not terminated
            for row in range(first, first + agents):
                env._episode_return += float(rewards[row])
                terminations[row], truncations[row] = terminated, truncated
            if terminated or truncated:
                observe(env, call[_FINALS] + first * row_bytes)
                totals = all_totals[index]
                if not (call[_FIRST_EPISODES_ONLY] and totals[_EPISODES]):
                    totals[_EPISODES] += agents
                    totals[_RETURN] += env._episode_return
                    totals[_LENGTH] += agents * env._episode_length
                    add_metrics(env, totals, agents)
                if call[_RESETS]:
                    begin_episode(call, world)

    def run(address: int) -> None:
        call = array_at(address, (_WORDS,), np.int64)
        operation = call[_OPERATION]
        if operation == _STEP:
            step(call)
            return
        for index in range(call[_COUNT] // agents):
            world, first = call[_STATES] + index * size, index * agents
            env = env_at(world, call[_TABLES])
            if operation == _OBSERVE:
                observe(env, call[_ROWS] + first * row_bytes)
            elif operation == _RESET:
                copy_words(call[_PARAMS], world, world_words)
                rng = generator_at(world, 0)
                rng.seed, rng.index = call[_SEED], call[_FIRST_INDEX] + first
                begin_episode(call, world)
            elif operation == _TO_MOVE:
                if turn_based:
                    array_at(call[_ROWS] + index * WORD, (1,), np.int64)[0] = env.to_move
            elif masked:
                for agent in range(agents):
                    row = call[_ROWS] + (first + agent) * mask_size
                    if turn_based:
                        legal = array_at(row, (mask_size,), np.bool_)
                        if agent == env.to_move:
                            env.mask(agent, legal)
                        else:  # its action is not used
                            legal.fill(True)
                    elif joint:
                        env.mask(agent, array_at(row, (mask_size,), np.bool_))
                    else:
                        env.mask(array_at(row, (mask_size,), np.bool_))

    return run
