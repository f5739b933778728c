"""A stand-in for W&B's server on loopback, and a reader of the client's offline files."""

import gzip
import json
import struct
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from runner.logging import wandb as sink


@dataclass
class Run:
    fields: dict = field(default_factory=dict)  # as the client last gave them
    history: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    exit_codes: list = field(default_factory=list)

    @property
    def config(self):
        return {key: item["value"] for key, item in json.loads(self.fields["config"]).items()}

    @property
    def steps(self):
        return [row["_step"] for row in self.history]


class Service(ThreadingHTTPServer):
    """Keeps the runs that it is sent. While `answering` is clear, every request hangs."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.views, self.projects, self.refusal = {}, [], [], None
        self.answering = threading.Event()
        self.answering.set()

    def handle_error(self, request, client_address):
        """A client that has given up is no error."""

    def graphql(self, query, given):
        if "upsertBucket" in query:
            name = given.get("name") or given["id"]
            fields = self.runs.setdefault(name, Run()).fields
            fields |= {key: value for key, value in given.items() if value is not None}
            entity = {"id": "e", "name": fields.get("entity") or "team"}
            project = {"id": "p", "name": fields["project"], "entity": entity}
            bucket = {"id": name, "name": name, "displayName": name, "project": project}
            return {"upsertBucket": {"bucket": bucket}}
        if "RunResumeStatus" in query:
            return {"model": {"id": "p", "name": "runner", "bucket": self._state(given["name"])}}
        if "createRunFiles" in query:
            at = f"{self.address}/upload/{given['run']}"
            files = [{"name": name, "uploadUrl": f"{at}/{name}"} for name in given["files"]]
            return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}
        if "upsertView" in query:
            self.views.append(given)
            return {"upsertView": {"view": {"id": "v", "name": given["name"]}, "inserted": True}}
        if "upsertModel" in query:
            self.projects.append(given["input"])
        return {"viewer": {"id": "v", "entity": "team", "username": "team", "teams": {"edges": []}}}

    def _state(self, name):
        return (run := self.runs.get(name)) and {
            "id": name,
            "name": name,
            "config": run.fields.get("config", "{}"),
            "wandbConfig": '{"t": 1}',
            "summaryMetrics": json.dumps(run.summary),
            "historyLineCount": len(run.history),
            "historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]),
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
        }

    def stream(self, name, given):
        run, files = self.runs[name], given.get("files") or {}
        run.history += map(json.loads, files.get("wandb-history.jsonl", {}).get("content", []))
        for line in files.get("wandb-summary.json", {}).get("content", []):
            run.summary = json.loads(line)
        if given.get("complete"):
            run.exit_codes.append(given["exitcode"])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server, reply = self._body(), self.server, {}
        if server.refusal:
            return self._reply({"errors": [{"message": server.refusal}]}, 401)
        if self.path.endswith("/graphql"):
            request = json.loads(body)
            reply = {"data": server.graphql(request["query"], request.get("variables") or {})}
        elif self.path.endswith("/file_stream"):
            server.stream(self.path.split("/")[-2], json.loads(body))
        return self._reply(reply)

    def do_PUT(self):
        _, _, run, name = self.path.split("/", 3)
        self.server.runs[run].files[name] = self._body()
        self._reply({})

    def _body(self):
        if self.headers.get("Transfer-Encoding") == "chunked":
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
        else:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.answering.wait()
        return gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body

    def _reply(self, content, status=200):
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply := json.dumps(content).encode())))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@contextmanager
def serving(home, monkeypatch):
    """Points the real client at this server, with none of the developer's settings."""
    import wandb

    with Service() as service:
        threading.Thread(target=service.serve_forever, args=(0.02,), daemon=True).start()
        for name in ("NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
            monkeypatch.setenv(name, str(home / name.lower()))
        monkeypatch.setenv("WANDB_BASE_URL", service.address)
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        # The client's survey of the machine may ask a cloud's metadata address.
        for name in ("MACHINE_INFO", "STATS", "META"):
            monkeypatch.setenv(f"WANDB_X_DISABLE_{name}", "true")
        monkeypatch.setenv("WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL", service.address)
        monkeypatch.setattr(sink, "_outage", sink._Outage())
        try:
            yield service
        finally:
            service.answering.set()
            wandb.teardown()
            service.shutdown()


def offline_records(folder):
    """A .wandb file is a LevelDB log of protocol buffers, behind a 7-byte header."""
    from wandb.proto.wandb_internal_pb2 import Record

    for path in sorted(folder.glob("wandb/offline-run-*/*.wandb"), key=lambda p: p.stat().st_mtime):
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


def offline_history(folder):
    return [values(r.history.item) for r in offline_records(folder) if r.HasField("history")]
