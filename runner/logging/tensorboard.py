"""Writes TensorBoard's event file, with env steps as the x axis."""

import time
from importlib.util import find_spec
from pathlib import Path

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
        from tensorboard.summary.writer.record_writer import RecordWriter

        # torch's SummaryWriter reopens its file by name, which fails once the folder is renamed.
        (place := Path(folder, "tensorboard")).mkdir(exist_ok=True)
        self._writer = RecordWriter((place / f"events.out.tfevents.{time.time():.6f}").open("wb"))
        self._write(first_step + 1, file_version="brain.Event:2")
        self._write(first_step + 1, session_log={"status": "START"})  # hides any later old events

    def log(self, record: Record) -> None:
        values = [
            {"tag": name.replace("seconds_", "seconds/", 1), "simple_value": value}
            for name, value in record.items()
            if name != "step"
        ]
        self._write(int(record["step"]), summary={"value": values})

    def close(self, summary: Summary) -> None:
        if (score := summary["eval_return"]) is not None:
            self.log({"step": summary["steps"], "final/eval_return": score})
        self._writer.close()

    def _write(self, step: int, **fields: object) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        self._writer.write(Event(wall_time=time.time(), step=step, **fields).SerializeToString())
        self._writer.flush()
