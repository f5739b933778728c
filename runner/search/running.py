"""Runs one trial of a sweep, in a local worker or on Ray."""

import gc
import math
import shutil
import traceback
from contextlib import suppress
from typing import Any

from runner.config.schema import check_run
from runner.errors import RunnerError
from runner.launch.job_list import TRACEBACK
from runner.launch.jobs import run_in
from runner.notices import Notices, ignore_note
from runner.search.pruning import Pruner
from runner.search.trials import Order, Outcome, Reply, State
from runner.storage.reading import read_records, read_summary
from runner.training.metrics import Metric
from runner.training.preflight import make_plan

_LONGEST_REASON = 1000  # characters


def carry_out(order: Order) -> Reply:
    gc.collect()  # reference cycles may still hold the last trial's buffers
    notices = Notices(aloud=False)
    metric = Metric.named(order.tree.get("score", "return"))
    pruner = Pruner(order.tree["total_steps"], order.thresholds, metric.name, metric.sign)
    try:
        summary = _finished_earlier(order, pruner) or _train(order, pruner, notices)
    except (Exception, SystemExit) as error:
        with suppress(OSError):
            order.folder.mkdir(parents=True, exist_ok=True)
            (order.folder / TRACEBACK).write_text(traceback.format_exc(), "utf-8", "replace")
        expected = isinstance(error, RunnerError)
        reason_text = str(error) if expected else f"{type(error).__name__}: {error}"
        return Reply(Outcome("failed", reason_text[:_LONGEST_REASON]), notices.notes, not expected)
    value, seconds = metric.evaluated(summary["eval"]), summary["train_seconds"]
    if value is None or not math.isfinite(value):
        return Reply(Outcome("failed", f"its evaluation's {metric.name} is {value}"), notices.notes)
    score = metric.sign * value
    state: State = "pruned" if summary["ended_by"] == "callback" else "finished"
    reason = (pruner.reason or "it was behind the best trials") if state == "pruned" else None
    said = [text for text in notices.notes if "ended the training" not in text]
    return Reply(Outcome(state, reason, score, seconds, pruner.curve), said)


def _train(order: Order, pruner: Pruner, notices: Notices) -> dict[str, Any]:
    checked, folder = check_run(order.tree, notices), order.folder
    plan = make_plan(checked.config, notices)
    if folder.exists():  # this same trial was interrupted earlier
        shutil.rmtree(folder)
    words = [f"config={folder}"]
    result = run_in(folder, plan, checked.tree, order.recipe, words, notices, pruner.is_behind)
    return result.summary


def _finished_earlier(order: Order, pruner: Pruner) -> dict[str, Any] | None:
    """A sweep may be killed after a run has ended and before the study has recorded it."""
    summary = read_summary(order.folder)
    if not summary or summary["status"] != "finished":
        return None
    for record in read_records(order.folder, ignore_note):
        pruner.is_behind(record)
    return summary
