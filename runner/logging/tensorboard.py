"""TensorBoard's event files, with each metric by env steps."""

from importlib.util import find_spec
from pathlib import Path

from runner.errors import InputError
from runner.logging.sink import Record, Summary

FOLDER = "tensorboard"


def require_tensorboard() -> None:
    if not find_spec("tensorboard"):
        raise InputError(
            "log.tensorboard=true needs runner's extra `tensorboard`: pip install tensorboard"
        )


class TensorBoardSink:
    """`step` is where the run goes on from. TensorBoard drops an earlier launch's later events."""

    def __init__(self, folder: Path, step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(str(folder / FOLDER), purge_step=step + 1, flush_secs=5)

    def log(self, record: Record) -> None:
        for name, value in record.items():
            if name != "step":
                tag = name.replace("seconds_", "seconds/", 1)  # folded into one section
                self._writer.add_scalar(tag, value, int(record["step"]))

    def close(self, summary: Summary) -> None:
        if (score := summary["eval_return"]) is not None:
            self._writer.add_scalar("final/eval_return", score, summary["steps"])
        self._writer.close()
