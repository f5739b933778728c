"""Workers on an existing Ray cluster, one actor each."""

import logging
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from runner.config.schema import check_run
from runner.config.trees import Tree, with_values
from runner.devices.placement import kind
from runner.errors import InputError
from runner.launch.workers import Death, settle_in
from runner.notices import counted, ignore_note
from runner.search.trials import Event, Order, Reply
from runner.training.preflight import make_plan

_SECONDS_TO_CONNECT = 20


class _Actor:
    def prepare(self, working_folder: Path) -> None:
        with suppress(OSError):  # the folder may not exist on another machine
            os.chdir(working_folder)
        import_module("runner.search.running")
        settle_in()

    def carry_out(self, order: Order) -> Reply:
        from runner.search.running import carry_out

        return carry_out(order)


def _require_listening(address: str) -> None:
    """Fails fast if nothing listens. Ray would retry for minutes, and ignore Ctrl-C."""
    if address != "auto":
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("it must be auto, or HOST:PORT.")
        socket.create_connection((parts.hostname, parts.port), _SECONDS_TO_CONNECT).close()


def _reserves_gpu(tree: Tree, threads: int, cluster_has_gpus: bool) -> bool:
    """Tells whether each worker needs a GPU, judging by the config that the search starts from."""
    config = check_run(tree, ignore_note).config
    device, inference_device = kind(config.device.name), kind(config.inference_device)
    if {device, inference_device} & {"gpu", "cuda"}:
        return True
    if device == "cpu" or not cluster_has_gpus:
        return False
    return device != "auto" or _suits_gpu(tree, threads)


def _suits_gpu(tree: Tree, threads: int) -> bool:
    """Makes the estimate of device=auto, even if this machine has no GPU. True if in doubt."""
    config = check_run(with_values(tree, {"device.name": "cpu"}), ignore_note).config
    try:
        plan = make_plan(config, ignore_note)
    except InputError:  # the run may still work on the cluster, which may have more memory
        return True
    return plan.work.suits_gpu("cuda", threads, plan.options[0].instruction_set)


class RayWorkers:
    def __init__(
        self,
        address: str,
        count: int | Literal["auto"],
        threads: int | Literal["auto"],
        tree: Tree,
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
                _require_listening(address)
                ray.init(address=address, logging_level=logging.ERROR)
            except (OSError, ValueError, RuntimeError) as error:
                raise InputError(
                    f"cannot join the Ray cluster at {address} (docs/sweeps.md starts one): {error}"
                ) from None
        resources = ray.cluster_resources()
        self.threads = 1 if threads == "auto" else threads
        self._needs = {"num_cpus": self.threads, "num_gpus": 0}
        room = int(resources.get("CPU", 0)) // self.threads
        if _reserves_gpu(tree, self.threads, bool(resources.get("GPU"))):
            self._needs["num_gpus"], room = 1, min(room, int(resources.get("GPU", 0)))
        self.count = max(room, 1) if count == "auto" else count
        if self.count > room:
            workers = counted(room, "worker")
            notice(f"the cluster has room for {workers}; the rest wait for it to grow")
        self.description = (
            f"{counted(self.count, 'Ray worker')} with {counted(self.threads, 'thread')}"
            + " and a GPU" * self._needs["num_gpus"]
        )
        self._class = self._ray.remote(**self._needs)(_Actor)
        self._actors: dict[int, Any] = {}
        self._calls: dict[int, Any] = {}

    def start(self, slot: int) -> None:
        self._actors[slot] = self._class.remote()
        self._calls[slot] = self._actors[slot].prepare.remote(Path.cwd())

    def send(self, slot: int, order: Order) -> None:
        self._calls[slot] = self._actors[slot].carry_out.remote(order)

    def wait(self, seconds: float) -> list[tuple[int, Event]]:
        if not self._calls:
            time.sleep(seconds)
            return []
        ready, _ = self._ray.wait(list(self._calls.values()), timeout=seconds)
        events: list[tuple[int, Event]] = []
        for slot in [slot for slot, call in self._calls.items() if call in ready]:
            try:
                events.append((slot, self._ray.get(self._calls.pop(slot))))
            except self._ray.exceptions.RayError as error:
                cause = getattr(error, "cause", None) or str(error).partition("\n")[0]
                events.append((slot, Death(f"its Ray worker was lost: {cause}")))
        return events

    def kill(self, slot: int) -> None:
        self._calls.pop(slot, None)
        self._ray.kill(self._actors.pop(slot))

    def close(self) -> None:
        for slot in list(self._actors):
            self.kill(slot)
        if self._joined:
            self._ray.shutdown()
