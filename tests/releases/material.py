"""Locates the files of release b8868d1. Never edit them to make a test pass."""

import json
import shutil
from pathlib import Path

RELEASE = Path(__file__).with_name("b8868d1")
CODE, EXAMPLES, STORED = (RELEASE / name for name in ("code", "examples", "stored"))


def copied(stored, to):
    return Path(shutil.copytree(STORED / stored, to))


def read_json(path):
    return json.loads(path.read_text("utf-8"))
