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
            f"Use {'algo=sac, algo=td3 or ' * bool(actions.bounded.all())}algo=ppo."
        )


def require_bounded(needs: str, actions: Actions) -> None:
    """Requires continuous actions with finite bounds."""
    if actions.choices and actions.continuous_parts:
        raise InputError(
            f"{needs} continuous actions, and this env's have discrete parts too. Use algo=ppo."
        )
    if actions.choices:
        raise InputError(
            f"{needs} continuous actions, and this env's are discrete. "
            "Use algo=dqn, algo=rainbow, algo=pqn or algo=ppo."
        )
    if not actions.bounded.all():
        part = actions.bounded.argmin()
        raise InputError(
            f"{needs} actions with finite bounds, and {actions.low[part]:g} to "
            f"{actions.high[part]:g} counts as unbounded. Bound the env's actions, or use algo=ppo."
        )
