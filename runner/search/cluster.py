"""Workers on a Ray cluster: one actor each. It joins a cluster, and never starts one."""

import logging
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from runner.errors import InputError
from runner.notices import counted
from runner.search.trials import Order, Reply
from runner.search.workers import Death, News

_SECONDS_TO_CONNECT = 20


class _Actor:
    def prepare(self, working_folder: Path) -> None:
        with suppress(OSError):  # another machine need not have it
            os.chdir(working_folder)
        from runner.search.running import settle_in

        settle_in()

    def carry_out(self, order: Order) -> Reply:
        from runner.search.running import carry_out

        return carry_out(order)


def _knock(address: str) -> None:
    """Where nothing listens, Ray would keep trying for minutes, deaf to Ctrl-C."""
    if address != "auto":
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("it must be auto, or HOST:PORT.")
        socket.create_connection((parts.hostname, parts.port), _SECONDS_TO_CONNECT).close()


class Cluster:
    def __init__(
        self,
        address: str,
        count: int | Literal["auto"],
        threads: int | Literal["auto"],
        device: str,
        notice: Callable[[str], None],
    ) -> None:
        try:
            import ray
        except ImportError:
            raise InputError(
                'sweep.ray needs Ray. In the checkout: pip install ".[ray]".'
            ) from None
        self._ray: Any = ray
        self._joined = not ray.is_initialized()
        if not self._joined:
            notice("this program has already joined a Ray cluster, so the sweep runs on that one")
        else:
            try:
                _knock(address)
                ray.init(address=address, logging_level=logging.ERROR)
            except (OSError, ValueError, RuntimeError) as error:
                raise InputError(
                    f"cannot join the Ray cluster at {address} (docs/sweeps.md starts one): {error}"
                ) from None
        resources = ray.cluster_resources()
        self.threads = 1 if threads == "auto" else threads
        self._needs = {"num_cpus": self.threads, "num_gpus": 0}
        room = int(resources.get("CPU", 0)) // self.threads
        if device in ("gpu", "cuda") or (device != "cpu" and resources.get("GPU")):
            self._needs["num_gpus"], room = 1, min(room, int(resources.get("GPU", 0)))
        self.count = max(room, 1) if count == "auto" else count
        if self.count > room:
            notice(
                f"the cluster has room for {counted(room, 'worker')}; the rest wait for it to grow"
            )
        self.description = (
            f"{counted(self.count, 'Ray worker')} with {counted(self.threads, 'thread')}"
            + " and a GPU" * self._needs["num_gpus"]
        )
        self._class = self._ray.remote(**self._needs)(_Actor)
        self._actors: dict[int, Any] = {}
        self._calls: dict[int, Any] = {}

    def start(self, place: int) -> None:
        self._actors[place] = self._class.remote()
        self._calls[place] = self._actors[place].prepare.remote(Path.cwd())

    def send(self, place: int, order: Order) -> None:
        self._calls[place] = self._actors[place].carry_out.remote(order)

    def wait(self, seconds: float) -> list[tuple[int, News]]:
        if not self._calls:
            time.sleep(seconds)
            return []
        ready, _ = self._ray.wait(list(self._calls.values()), timeout=seconds)
        news: list[tuple[int, News]] = []
        for place in [place for place, call in self._calls.items() if call in ready]:
            try:
                news.append((place, self._ray.get(self._calls.pop(place))))
            except self._ray.exceptions.RayError as error:
                cause = getattr(error, "cause", None) or str(error).partition("\n")[0]
                news.append((place, Death(f"its Ray worker was lost: {cause}")))
        return news

    def kill(self, place: int) -> None:
        self._calls.pop(place, None)
        self._ray.kill(self._actors.pop(place))

    def close(self) -> None:
        for place in list(self._actors):
            self.kill(place)
        if self._joined:
            self._ray.shutdown()
