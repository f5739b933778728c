"""The keys below `opponents`. conf/config.yaml explains each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from runner.errors import ConflictError
from runner.ranges import Fraction, Range

# Any other name of an opponent is the path of a saved agent.
AUTO, RANDOM, SELF = "auto", "random", "self"


@dataclass(frozen=True)
class OpponentsConfig:
    past_share: Fraction = 0.3
    pool_size: Annotated[int, Range(1, 1000)] = 16
    interval: Literal["auto"] | Annotated[int, Range(1, 10**15)] = "auto"
    fixed_share: Fraction = 0.1
    fixed: tuple[str, ...] = (RANDOM,)
    random_moves: Fraction = 0.0
    opening: Annotated[int, Range(0, 1000)] = 0
    eval: str = AUTO

    def check(self, self_play: bool, turn_based: bool, notice: Callable[[str], None]) -> None:
        if self_play and self.past_share + self.fixed_share * bool(self.fixed) > 1 + 1e-9:
            raise ConflictError(
                f"opponents.past_share={self.past_share:g} and opponents.fixed_share="
                f"{self.fixed_share:g} add up to more than 1. Lower one of them.",
                {
                    "opponents.fixed_share": 1 - self.past_share,
                    "opponents.past_share": 1 - self.fixed_share,
                },
            )
        for key in (each.name for each in fields(self) if getattr(self, each.name) != each.default):
            if key == "opening" and not turn_based:
                notice("opponents.opening is not used, since the env is not turn-based")
            elif not self_play and not (turn_based and key in ("opening", "eval")):
                notice(f"opponents.{key} is not used without self_play=true")


def with_absolute_paths(keys: Mapping[str, Any]) -> dict[str, Any]:
    """A run saves these, so that it can be resumed and evaluated from any folder."""

    def absolute(name: str) -> str:
        return name if name in (AUTO, RANDOM, SELF) else str(Path(name).expanduser().absolute())

    return {**keys, "fixed": [*map(absolute, keys["fixed"])], "eval": absolute(keys["eval"])}
