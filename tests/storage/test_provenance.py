import json
import shlex
import shutil
import subprocess

import pytest
import torch

import runner
from runner.storage import provenance
from tests.storage.folders import SMALL, contents

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="it needs git")


@pytest.fixture
def git(tmp_path, monkeypatch):
    def run(*words):
        who = ("-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false")
        done = subprocess.run(["git", *who, *words], cwd=work, capture_output=True, check=True)
        return done.stdout.decode().strip()

    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    run("init", "--initial-branch=trunk")
    return run


def test_each_launch_records_its_command_versions_hardware_and_code_and_no_secret(
    train, tmp_path, monkeypatch, git
):
    work, secrets = tmp_path / "work", ("0123abcd" * 5, "plain-variable", "in-a-key-file")
    for name in ("mine.py", "notes.txt", ".env"):
        (work / name).write_text("before\n")
    git("add", ".")
    git("commit", "-m", "Start")
    git("config", "diff.noprefix", "true")
    (work / "mine.py").write_text("café\n", "utf-8")
    (work / "notes.txt").write_text(f"{secrets[0]}\n")
    (work / ".env").write_text(secrets[2])
    (work / "new file").write_text(secrets[2])
    (work / "below").mkdir()
    monkeypatch.chdir(work / "below")
    monkeypatch.setenv("SOME_API_KEY", secrets[0])
    monkeypatch.setenv("ANYTHING", secrets[1])

    result = train(*SMALL, "total_steps=128", "backend=torch", "wandb.name=two words")
    place = result.run_dir / "provenance"
    facts = json.loads((place / "launch_001.json").read_text())
    assert {"total_steps=128", "backend=torch", "wandb.name=two words"} < {
        *shlex.split(facts["command"])
    }
    assert facts["versions"]["torch"] == torch.__version__
    assert facts["hardware"][0]["threads"] == 1
    assert facts["git"] == {
        "commit": git("rev-parse", "HEAD"),
        "branch": "trunk",
        "changed": True,
        "diff": "launch_001.diff",
        "untracked": ["new file"],
    }
    stored = b"".join(contents(result.run_dir).values())
    assert not any(secret.encode() in stored for secret in secrets)

    git("checkout", ".")
    runner.resume(result, "total_steps=256")
    second = json.loads((place / "launch_002.json").read_text())
    assert (second["first_step"], second["git"]["diff"]) == (128, None)
    git("apply", str(place / "launch_001.diff"))
    assert (work / "mine.py").read_text("utf-8") == "café\n"


def test_a_checkout_without_a_commit_or_without_git_is_no_error(tmp_path, monkeypatch, git):
    def recorded_git_state(launch):
        provenance.record(tmp_path, "command", tmp_path / "work", 0, [], notices.append)
        return json.loads((tmp_path / f"provenance/launch_00{launch}.json").read_text())["git"]

    notices = []
    assert recorded_git_state(1)["commit"] is None
    monkeypatch.setenv("PATH", str(tmp_path))
    assert recorded_git_state(2) is None
    assert [n.partition(":")[0] for n in notices] == ["the git commit and diff are not recorded"]
