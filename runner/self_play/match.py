"""Seats one opponent in every world, for an evaluation."""

from dataclasses import dataclass

from runner.backends.backend import Backend
from runner.devices.transfer import CPU, Replica
from runner.envs.batch import Envs, EnvSource
from runner.policies.policy import Policy
from runner.self_play.config import SELF
from runner.self_play.players import player_for
from runner.self_play.versus import Lineup, Versus


@dataclass(frozen=True)
class Match:
    """Without a policy, the opponent moves at random, unless it is `SELF`."""

    name: str
    policy: Policy | None = None
    opening: int = 0

    def versus(
        self, envs: Envs, source: EnvSource, own: Policy, backend: Backend, greedy: bool
    ) -> Versus:
        plays_itself = self.policy is None and self.name == SELF
        policy = Replica(own, CPU).module if plays_itself else self.policy
        player = player_for(policy, envs.spaces.actions, backend, envs.count, greedy)
        return Versus(
            envs, source, Lineup.of(player, envs.count // source.agents), self.opening, stops=True
        )
