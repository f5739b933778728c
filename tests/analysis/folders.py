"""Run and sweep folders with known contents."""

import json
import math
import random

from runner.storage.run_folder import config_text


def write_run(folder, score=1.0, *, seed=1, env="pong", status="finished", error=None, **algo):
    """Its return rises in a straight line to `score`, over 4 records and 2 seconds."""
    folder.mkdir(parents=True)
    tree = {
        "seed": seed,
        "env": {"name": env},
        "algo": {"_target_": "runner.algos.ppo.PPO", "gamma": 0.99} | algo,
        "policy": {"_target_": "runner.policies.mlp.MLP"},
        "wandb": {"name": folder.name},
    }
    (folder / "config.yaml").write_bytes(config_text(tree))
    records = [
        {"step": 100 * n, "seconds": n / 2, "episode_return": score * n / 4, "loss": 1 / n}
        for n in range(1, 5)
    ]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    if status:
        summary = {"status": status, "error": error, "steps": 400, "train_seconds": 2.0}
        summary["eval_return"] = score if status == "finished" else None
        (folder / "summary.json").write_text(json.dumps(summary))
    return folder


def write_sweep(folder, count, reason="it raised", **changes):
    """Only the learning rate matters to the score, and every tenth trial fails."""
    space = {
        "algo.gamma": {"distribution": "logit", "low": 0.8, "high": 0.999},
        "algo.learning_rate": {"distribution": "log", "low": 1e-4, "high": 0.1},
        "policy.hidden_size": {"distribution": "power_of_two", "low": 16, "high": 256},
        "policy.activation": {"distribution": "choice", "choices": ["relu", "$x_$<b>", [1, 2]]},
    }
    draw, trials = random.Random(0), []
    for number in range(count):
        rate, failed = 10 ** draw.uniform(-4, -1), number % 10 == 9
        values = [
            1 - 10 ** draw.uniform(-3, -0.7),
            rate,
            2 ** draw.randint(4, 8),
            draw.choice(space["policy.activation"]["choices"]),
        ]
        score = None if failed else 100 - 30 * (math.log10(rate) + 2.5) ** 2
        trials.append(
            {
                "number": number,
                "state": "failed" if failed else "finished",
                "reason": reason if failed else None,
                "params": dict(zip(space, values, strict=True)),
                "score": score,
                "seconds": None if failed else draw.uniform(1, 9),
                "value": score,
                "folder": f"trials/{number}",
            }
        )
    write_run(folder / "trials" / "0")
    finalist = {"number": 0, "scores": [1, 3], "seconds": [2, 2], "mean": 2, "interval": [1, 3]}
    sweep = {"format_version": 1, "name": "mine", "status": "finished", "objective": "score"}
    sweep |= {"target": None, "space": space, "trials": trials, "finalists": [finalist], "best": 0}
    (folder / "sweep.json").write_text(json.dumps(sweep | changes))
    return trials


def write_experiment(folder, scores, report=None, **changes):
    """`scores[arm][env]` lists each seed's score, or its status, or "crashed" or "missing"."""
    runs = []
    for number, (arm, envs) in enumerate(scores.items()):
        for env, results in envs.items():
            for seed, result in enumerate(results):
                name, common = f"runs/{len(runs)}", {"seed": seed, "env": env, "variant": number}
                error = "the worker was killed" if result == "crashed" else None
                runs.append({"arm": arm, "env": env, "seed": seed, "folder": name, "error": error})
                if result == "diverged":
                    said = "DivergenceError: training diverged by step 400: loss is not finite."
                    write_run(folder / name, 1000, status="failed", error=said, **common)
                elif result in ("stopped", "failed"):
                    write_run(folder / name, 1000, status=result, **common)
                elif not isinstance(result, str):
                    write_run(folder / name, float(result), **common)
    listed = {"format_version": 1, "name": "idea", "arms": list(scores), "report": report or {}}
    listed |= {"envs": list(next(iter(scores.values()))), "runs": runs}
    listed["seeds"] = sorted({run["seed"] for run in runs})
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "experiment.json").write_text(json.dumps(listed | changes))
    return folder
