"""The devices and threads that were chosen for one process."""

from dataclasses import dataclass, replace

from runner.devices.compute import Compute


@dataclass(frozen=True)
class Hardware:
    learner: Compute
    actor: Compute
    threads: int
    instruction_set: str
    overlap: bool = False
    collective: str = "gloo"

    def for_acting(self) -> "Hardware":
        return replace(self, learner=self.actor, overlap=False)

    def thread_shares(self) -> tuple[int, int]:
        """Returns the learner's and the actor's thread counts for overlap=true."""
        # A learner on another device needs only the thread that feeds it.
        learner = (self.threads + 1) // 2 if self.learner.on_host else 1
        return learner, max(1, self.threads - learner)

    def __str__(self) -> str:
        learner, actor = self.learner.device, self.actor.device
        return f"{learner}" if learner == actor else f"{learner} with inference on {actor}"
