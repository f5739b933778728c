"""Writes TensorBoard's event file, with env steps as the x axis."""

import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from time import time

from runner.errors import InputError
from runner.logging.sink import Record, Summary
from runner.storage.run_folder import Folder


def require_tensorboard() -> None:
    if not find_spec("tensorboard"):
        raise InputError(
            "log.tensorboard=true needs runner's extra `tensorboard`: pip install tensorboard"
        )


class TensorBoardSink:
    def __init__(self, folder: Folder, first_step: int) -> None:
        records = import_module("tensorboard.summary.writer.record_writer")
        self._event = import_module("tensorboard.compat.proto.event_pb2").Event
        # torch's SummaryWriter reopens its file by name, which fails once the folder is renamed.
        (place := Path(folder, "tensorboard")).mkdir(exist_ok=True)
        self._writer = records.RecordWriter((place / f"events.out.tfevents.{time():f}").open("wb"))
        self._write(first_step + 1, file_version="brain.Event:2")
        self._write(first_step + 1, session_log={"status": "START"})  # hides any later old events

    def log(self, record: Record) -> None:
        values = [
            {"tag": re.sub("^seconds_", "seconds/", name), "simple_value": value}
            for name, value in record.items()
            if name != "step"
        ]
        self._write(int(record["step"]), summary={"value": values})

    def close(self, summary: Summary) -> None:
        if (score := summary["eval_return"]) is not None:
            final = {"return": score} | (summary.get("eval") or {}).get("metrics", {})
            self.log({"step": summary["steps"]} | {f"final/eval_{k}": v for k, v in final.items()})
        self._writer.close()

    def _write(self, step: int, **fields: object) -> None:
        self._writer.write(self._event(wall_time=time(), step=step, **fields).SerializeToString())
        self._writer.flush()
