"""Refuses an action space that an algorithm cannot take, and names the algorithms that can."""

from runner.envs.actions import Actions
from runner.errors import InputError


def require_discrete(needs: str, actions: Actions) -> None:
    """`needs` starts the message, as in "PQN needs"."""
    if actions.choices and actions.continuous_parts:
        raise InputError(
            f"{needs} discrete actions, and this env's have continuous parts too. Use algo=ppo."
        )
    if not actions.choices:
        raise InputError(
            f"{needs} discrete actions, and this env's are continuous. "
            f"Use {'algo=sac or ' * bool(actions.bounded.all())}algo=ppo."
        )
