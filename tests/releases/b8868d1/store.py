"""Wrote `stored/`. It is here to show how; what it wrote must never be written anew.

It ran as `PYTHONPATH=CHECKOUT python store.py`, with release b8868d1 built in CHECKOUT.
"""

import ast
import contextlib
import importlib
import inspect
import io
import json
import os
import re
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import safetensors.numpy
import torch
import yaml
from runner.runs.reading import flat

import runner
from runner.cli.main import main

HERE = Path(__file__).resolve().parent
COMMON = (
    "env=probe recipe=none env.num_envs=8 device=cpu threads=1 log.console=quiet log.curve=false"
    " checkpoint.keep=1 eval.episodes=64"
)
PPO = "algo.horizon=16 algo.minibatch_size=64 algo.epochs=2 algo.learning_rate=0.01"
REPLAY = (
    "algo.capacity=128 algo.learning_starts=64 algo.minibatch_size=32 algo.updates_per_step=0.25"
    " algo.learning_rate=0.01 algo.target_interval=5 policy.hidden_size=8 policy.num_layers=1"
)
MLP = f"{PPO} policy.hidden_size=8"
RECURRENT = f"{PPO} env.memory=1 env.length=3 policy.hidden_size=6 policy.num_layers=1"
CNN = f"{MLP} policy=cnn env.pixels=8 policy.convolutions=[[2,3,2]]"
OWN = f"{PPO} policy._target_=my_policy.Residual policy.width=8"
DQN = f"algo=dqn {REPLAY}"
RAINBOW = f"algo=rainbow {REPLAY} algo.atoms=5 algo.value_low=0 algo.value_high=1"
SAC = f"algo=sac {REPLAY} algo.critic_hidden_size=8 algo.critic_num_layers=1"
STEPS = 4096

# The two runs of a kind differ in their options, so that more of what a checkpoint can hold is met.
RUNS = {
    "ppo_discrete_stopped": f"{MLP} env.actions=3 env.parts=2 env.banned=1 algo.vtrace=true",
    "ppo_discrete_finished": f"{PPO} env=breakout policy.hidden_size=4 eval.max_steps=200",
    "ppo_continuous_stopped": f"{MLP} env.continuous=1 env.parts=2 algo.normalise_rewards=true"
    " policy.scaling.kind=running",
    "ppo_continuous_finished": f"{MLP} env.continuous=1 policy.separate_critic=true"
    " policy.activation=tanh algo.optimiser.name=adam",
    "ppo_mingru_stopped": f"policy=mingru {RECURRENT} policy.num_layers=2 env.memory=0",
    "ppo_mingru_finished": f"policy=mingru {RECURRENT} overlap=true threads=2",
    "ppo_lstm_stopped": f"policy=lstm {RECURRENT}",
    "ppo_lstm_finished": f"policy=lstm {RECURRENT} env.continuous=1 policy.hidden_size=4",
    "ppo_cnn_stopped": CNN,
    "ppo_cnn_finished": f"{CNN} policy.scaling.kind=none policy.num_layers=0",
    "own_policy_stopped": OWN,
    "own_policy_finished": f"{OWN} algo._target_=my_algo.GentlePPO",
    "dqn_stopped": f"{DQN} env.actions=3 env.banned=1 env.length=3 algo.n_step=2",
    "dqn_finished": f"{DQN} env=gym env.id=CartPole-v1 env.workers=0 env.max_steps=20"
    " algo.reward_scale=0.1",
    "rainbow_stopped": f"{RAINBOW} env.length=3",
    "rainbow_finished": f"{RAINBOW} env=bit_flip env.bits=3 algo.hindsight=future"
    " algo.value_low=-4 algo.storage=bfloat16",
    "sac_stopped": f"{SAC} env.continuous=1 env.parts=2 env.length=3",
    "sac_finished": f"{SAC} env.continuous=1 algo.priority_alpha=0.6 algo.learn_temperature=false",
}
SWEEP = {
    "overrides": [*COMMON.split(), *MLP.split(), "total_steps=1024", "log.interval=512"],
    "objective": "front",
    "trials": 2,
    "finalists": 1,
    "seeds": 2,
    "workers": 1,
    "space": {
        "algo.learning_rate": {"distribution": "log", "low": 1e-3, "high": 2e-2},
        "algo.entropy_weight": {"distribution": "uniform", "low": 0, "high": 0.01},
        "policy.num_layers": {"distribution": "integer", "low": 1, "high": 2},
    },
}


def last_of_each(words):
    return list({word.partition("=")[0]: word for word in words}.values())


def ctrl_c_halfway(record, policy):
    if record["step"] >= STEPS // 2:
        signal.raise_signal(signal.SIGINT)


def store_run(name, words):
    words = f"{COMMON} {words} total_steps={STEPS} log.interval=1024 hydra.run.dir=runs/{name}"
    with contextlib.suppress(KeyboardInterrupt):
        callback = ctrl_c_halfway if name.endswith("stopped") else None
        runner.train(*last_of_each(words.split()), callback=callback)


def answers_of(run):
    """The greedy score, and what the agent computes in 4 steps of 6 envs: `[time, env, ...]`."""
    env = yaml.safe_load((run / "config.yaml").read_text())["env"]
    if (name := env.pop("name")) == "gym":
        envs = gymnasium.make_vec(env["id"], 6)
    else:
        del env["num_envs"], env["solved_at"]
        envs = runner.make_vec(name, 6, **env)
    agent, state, steps = runner.load(run, allow_import=True), None, []
    observations, info = envs.reset(seed=0)
    for _ in range(4):
        mask = info.get("action_mask")
        actions = agent.act(observations, greedy=True, mask=mask)
        with torch.no_grad():
            outputs, values, state = agent.policy(torch.tensor(observations).flatten(1), state)
        step = {"observations": observations, "actions": actions, "outputs": outputs}
        step |= {"values": values} | ({} if mask is None else {"masks": mask})
        steps.append({key: np.asarray(array).copy(order="C") for key, array in step.items()})
        observations, *_, info = envs.step(actions)
    score = runner.evaluate(run, "eval.greedy=true", "eval.episodes=256", allow_import=True)
    arrays = {key: np.stack([step[key] for step in steps]) for key in steps[0]}
    return arrays | {"score": np.array([score.mean, score.deviation])}


def signatures():
    """Of what the algorithm files import and define, and of what the docs offer.

    A class's methods count where those files or pages use them.
    """
    checkout = Path(runner.__file__).parents[1]
    names = [("runner", name) for name in runner.__all__]
    names += [("runner.replay", name) for name in ("PrioritizedReplay", "Goals")]
    pages = ("agents", "envs", "extending", "policies", "replay", "runs")
    text = "".join((checkout / "docs" / f"{page}.md").read_text() for page in pages)
    for algo in ("ppo", "dqn", "sac"):
        text += (source := (HERE / "code" / f"released_{algo}.py").read_text())
        for node in ast.parse(source).body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("runner"):
                names += [(node.module, alias.name) for alias in node.names]
            elif isinstance(node, ast.FunctionDef | ast.ClassDef):
                names.append((f"runner.algos.{algo}", node.name))
    found = {}
    for module, name in names:
        thing = getattr(importlib.import_module(module), name)
        if not (inspect.isfunction(thing) or inspect.isclass(thing)):
            continue
        if not re.fullmatch(r"Agent|Envs|Distribution|\w*(Error|Result)", name):  # never built
            found[f"{module}:{name}"] = thing
        for method, function in inspect.getmembers(thing, inspect.isfunction):
            used = re.search(rf"(\.|`|def ){method}[(`]", text) and not method.startswith("_")
            if used and function.__module__.startswith("runner"):
                found[f"{module}:{name}.{method}"] = function
    return {name: plain(inspect.signature(found[name])) for name in sorted(found)}


def plain(signature):
    """Without types, and with 0 for each default."""
    parameters = (
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else 0)
        for p in signature.parameters.values()
    )
    return str(inspect.Signature(list(parameters)))[1:-1]


def config_keys():
    """The keys of each option of a group, with their defaults; and under "", all other keys."""
    conf, found = Path(runner.__file__).parents[1] / "conf", {}
    needs = {"env=gym": "CartPole-v1", "env=envpool": "CartPole-v1", "env=pettingzoo": "a"}
    options = [
        f"{group}={path.stem}"
        for group in ("env", "algo", "policy")
        for path in sorted((conf / group).glob("*.yaml"))
        if path.stem not in ("custom", "cpp")
    ]
    for option in ["", *options]:
        words = [*option.split(), *[f"env.id={needs.get(option)}"] * (option in needs)]
        with contextlib.redirect_stdout(printed := io.StringIO()):
            main(["--cfg", "job", "recipe=none", *words])
        groups = option.split("=")[:1] if option else None
        found[option] = {
            key: value
            for key, value in flat(yaml.safe_load(printed.getvalue())).items()
            if (group := key.split(".")[0]) in (groups or [group])
            and (groups or group not in ("env", "algo", "policy"))
        }
    return found


def write_lines(path, entries):
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def forget_the_machine():
    for path in Path().rglob("*.json"):
        path.write_text(path.read_text().replace(f"{Path.cwd()}/", ""))
    for path in Path().rglob("launch_*.json"):
        facts = json.loads(path.read_text()) | {"program": "train.py", "working_folder": "project"}
        for rank in facts["hardware"]:
            rank["platform"] = "Linux x86_64"
        path.write_text(json.dumps(facts, indent=2) + "\n")
    for path in Path().rglob(".lock"):
        path.unlink()


if __name__ == "__main__":
    sys.path.insert(0, str(HERE / "code"))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, words in RUNS.items():
            store_run(name, words)
        Path("tiny.yaml").write_text(yaml.safe_dump(SWEEP))
        runner.sweep("tiny.yaml", "hydra.sweep.dir=sweep")
        answers = {
            f"{name}.{key}": array
            for name in RUNS
            for key, array in answers_of(Path("runs", name)).items()
        }
        safetensors.numpy.save_file(answers, "answers.safetensors")
        write_lines(Path("signatures.json"), signatures())
        write_lines(Path("config_keys.json"), config_keys())
        forget_the_machine()
        shutil.copytree(folder, HERE / "stored")
