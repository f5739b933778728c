"""The real W&B client: offline, and online against a server on loopback."""

import gzip
import json
import os
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import runner
from tests.processes import PYTHONPATH

pytestmark = pytest.mark.slow


def command(folder, mode, **variables):
    """In a process of its own, with a home that holds no key."""
    words = ["env=probe", "device=cpu", "total_steps=6e3", "log.curve=false", f"wandb={mode}"]
    places = {"HOME": str(folder), "PYTHONPATH": PYTHONPATH}
    done = subprocess.run(
        [sys.executable, "-m", "runner", *words, "hydra.run.dir=run"],
        cwd=folder,
        env=os.environ | places | {"NETRC": str(folder / "netrc")} | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    metrics = (folder / "run" / "metrics.jsonl").read_text().splitlines()
    return done.stderr, [json.loads(line) for line in metrics]


def offline_records(folder):
    """A .wandb file is a LevelDB log of protocol buffers, behind a 7-byte header."""
    from wandb.proto.wandb_internal_pb2 import Record

    (path,) = folder.glob("run/wandb/offline-run-*/*.wandb")
    data, at, pending = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := -at % 32768) and left < 7:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        pending += data[at + 7 : at + 7 + length]
        at += 7 + length
        if kind in (1, 4):  # a whole record, or the last part of one
            yield Record.FromString(pending)
            pending = b""


def values(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def test_offline_files_hold_the_config_the_metrics_and_the_summary(tmp_path):
    _, metrics = command(tmp_path, "offline")
    records = list(offline_records(tmp_path))
    config = next(values(r.run.config.update) for r in records if r.HasField("run"))
    assert (config["total_steps"], config["env"]["name"]) == (6000, "probe")
    history = [values(r.history.item) for r in records if r.HasField("history")]
    assert [row["_step"] for row in history] == [2048, 4096, 6144]
    assert all(ours.items() <= row.items() for ours, row in zip(metrics, history, strict=True))
    summary = values(item for r in records for item in r.summary.update)
    assert (summary["status"], summary["steps"]) == ("finished", 6144)


def test_online_without_a_key_says_so_and_logs_offline(tmp_path):
    said, _ = command(tmp_path, "online")
    assert "note: W&B logs offline, because" in said
    assert any(record.HasField("history") for record in offline_records(tmp_path))


class Service(BaseHTTPRequestHandler):
    """Accepts everything, and keeps what was posted."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body)
        self.server.posted.append(request)
        project = {"id": "p", "name": "runner", "entity": {"id": "e", "name": "team"}}
        name = (request.get("variables") or {}).get("name") or "run"
        bucket = {"id": "r", "name": name, "displayName": name, "project": project}
        viewer = {"id": "v", "entity": "team", "username": "team", "teams": {"edges": []}}
        files = {"runID": name, "uploadHeaders": [], "files": []}
        data = {"viewer": viewer, "upsertBucket": {"bucket": bucket}, "createRunFiles": files}
        reply = json.dumps({"data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


def test_online_sends_the_config_and_the_metrics(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.posted = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        said, metrics = command(tmp_path, "online", WANDB_BASE_URL=address, WANDB_API_KEY="0" * 40)
        server.shutdown()
    assert "logs offline" not in said
    configs = [(request.get("variables") or {}).get("config") for request in server.posted]
    assert json.loads(next(filter(None, configs)))["total_steps"]["value"] == 6000
    files = [request.get("files", {}).get("wandb-history.jsonl") for request in server.posted]
    history = [json.loads(line) for file in filter(None, files) for line in file["content"]]
    assert [row["episode_return"] for row in history] == [row["episode_return"] for row in metrics]


def test_a_failure_of_wandb_costs_the_run_nothing(train, monkeypatch):
    class Broken:
        def __getattr__(self, name):
            raise ConnectionResetError("its service has died")

    monkeypatch.setattr("wandb.init", lambda **_: Broken())
    summary = train("wandb=offline").summary
    assert summary["status"] == "finished"
    assert summary["notices"] == ["W&B logs no more: ConnectionResetError: its service has died"]


def test_a_resume_logs_only_the_steps_that_follow(train, tmp_path, monkeypatch):
    import wandb

    monkeypatch.setenv("HOME", str(tmp_path))
    try:
        result = train("wandb=offline", "total_steps=2048", "eval.episodes=0")
        (result.run_dir / "wandb").rename(tmp_path / "first")
        moved = result.run_dir.rename(tmp_path / "run")
        notices = runner.resume(moved, "total_steps=6144").summary["notices"]
    finally:
        wandb.teardown()
    history = [values(r.history.item) for r in offline_records(tmp_path) if r.HasField("history")]
    assert [row["_step"] for row in history] == [4096, 6144]
    assert notices[1:] == ["W&B gets the steps from here on as a run of their own"]
