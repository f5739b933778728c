"""Runs one trial of a sweep, in a local worker or on Ray."""

import atexit
import gc
import json
import math
import shutil
import traceback
from contextlib import suppress
from typing import Any

from runner.config.schema import check_run
from runner.errors import RunnerError
from runner.launch.jobs import run_in
from runner.notices import Notices
from runner.search.pruning import Pruner
from runner.search.trials import Order, Outcome, Reply, State
from runner.storage.run_folder import METRICS, SUMMARY
from runner.training.preflight import make_plan

TRACEBACK = "traceback.txt"
_LONGEST_REASON = 1000  # characters


def settle_in() -> None:
    """Hides the imported objects from the garbage collector, so that each collection is quick."""
    gc.freeze()
    atexit.register(gc.unfreeze)  # a library built with nanobind would report them as leaks


def carry_out(order: Order) -> Reply:
    gc.collect()  # reference cycles may still hold the last trial's buffers
    notices = Notices(aloud=False)
    try:
        summary, pruner = _finished_earlier(order) or _train(order, notices)
    except (Exception, SystemExit) as error:
        with suppress(OSError):
            order.folder.mkdir(parents=True, exist_ok=True)
            (order.folder / TRACEBACK).write_text(traceback.format_exc(), "utf-8", "replace")
        expected = isinstance(error, RunnerError)
        reason_text = str(error) if expected else f"{type(error).__name__}: {error}"
        return Reply(Outcome("failed", reason_text[:_LONGEST_REASON]), notices.notes, not expected)
    score, seconds = summary["eval_return"], summary["train_seconds"]
    if score is None or not math.isfinite(score):
        return Reply(Outcome("failed", f"its score is {score}"), notices.notes)
    state: State = "pruned" if summary["ended_by"] == "callback" else "finished"
    reason = (pruner.reason or "it was behind the best trials") if state == "pruned" else None
    said = [text for text in notices.notes if "ended the training" not in text]
    return Reply(Outcome(state, reason, score, seconds, pruner.curve), said)


def _train(order: Order, notices: Notices) -> tuple[dict[str, Any], Pruner]:
    checked = check_run(order.tree, notices)
    plan = make_plan(checked.config, notices)
    pruner = Pruner(checked.config.total_steps, order.thresholds)
    if order.folder.exists():  # this same trial was interrupted earlier
        shutil.rmtree(order.folder)
    words = [f"config={order.folder}"]
    result = run_in(
        order.folder,
        plan,
        checked.tree,
        order.recipe,
        words,
        notices,
        lambda record, _: pruner.is_behind(record),
    )
    return result.summary, pruner


def _finished_earlier(order: Order) -> tuple[dict[str, Any], Pruner] | None:
    """A sweep may be killed after a run has ended and before the study has recorded it."""
    with suppress(OSError, ValueError):
        summary = json.loads((order.folder / SUMMARY).read_bytes())
        if summary["status"] == "finished":
            pruner = Pruner(order.tree["total_steps"], order.thresholds)
            for line in (order.folder / METRICS).read_bytes().splitlines():
                pruner.is_behind(json.loads(line))
            return summary, pruner
    return None
