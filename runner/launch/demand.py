"""Checks a multirun's jobs before it starts, and works out how many can run at once."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from runner.devices.limits import usable_cores, usable_memory
from runner.errors import InputError, RunnerError
from runner.launch.job_list import PREFIX, Entry, JobList
from runner.launch.workers import Death, LocalWorkers
from runner.notices import counted, ignore_note
from runner.storage.reading import is_number

_FEW_JOBS = 32
_WORKER_BYTES = 300_000_000  # besides what the run allocates
# Cautious figures for one core, from which a run on a built-in env is judged to be short.
_SECONDS_PER_OPERATION, _SECONDS_PER_STEP, _SECONDS_PER_RUN = 1e-10, 1e-6, 0.25


@dataclass
class Demand:
    """What the most demanding job needs."""

    memory: int = _WORKER_BYTES
    threads: int | None = None  # None if every job has threads=auto
    devices: int | None = None  # the number of accelerators, if the jobs use them
    gpus: int = 0  # those that the workers can take in turn
    seconds: dict[int, float] = field(default_factory=dict)  # by base, where that can be estimated


def to_check(jobs: Sequence[Entry]) -> list[Entry]:
    """Of many jobs, picks each base's first, and those with a key's extreme or a new word."""
    if len(jobs) <= _FEW_JOBS:
        return list(jobs)
    picked: dict[object, Entry] = {}
    for job in jobs:
        picked.setdefault(job.base, job)
        for key, value in job.values.items():
            if is_number(value):
                for sign in (-1, 1):
                    best = picked.setdefault((job.base, key, sign), job)
                    if sign * value > sign * best.values[key]:
                        picked[job.base, key, sign] = job
            elif not isinstance(value, dict):
                picked.setdefault((job.base, key, repr(value)), job)
    return list({job.number: job for job in picked.values()}.values())


def check_jobs(job_list: JobList, jobs: Sequence[Entry], lenient: bool = False) -> Demand:
    """With `lenient`, it raises only if every job is refused.

    A worker does the checking, so that this process need not import torch as well.
    """
    with closing(
        LocalWorkers(f"{__name__}:_answer", 1, 1, 0, ignore_note, pinned=False)
    ) as workers:
        workers.start(0)
        order = replace(job_list, jobs=to_check(jobs)), lenient
        while True:
            for _, event in workers.wait(1):
                if isinstance(event, Demand):
                    return event
                if isinstance(event, RunnerError):
                    raise event
                if isinstance(event, Death):
                    raise RunnerError(f"the jobs could not be checked: {event.reason}.")
                workers.send(0, order)


def _answer(order: tuple[JobList, bool]) -> Demand | RunnerError:
    try:
        return _demand_of(*order)
    except RunnerError as error:
        return error


def _demand_of(job_list: JobList, lenient: bool) -> Demand:
    from runner.envs.native import EnvConfig
    from runner.launch.init_from import initial_policy
    from runner.launch.jobs import gpus_to_share
    from runner.launch.multirun_job import plan_job

    demand, refused, probes = Demand(), 0, dict[str, Any]()
    for job in job_list.jobs:
        try:  # each job gives its own notes, on the machine that runs it
            base = job_list.bases[job.base]
            plan, tree = plan_job(job_list.tree_of(job), job, base, probes, ignore_note)
            initial_policy(plan, tree, ignore_note)
        except InputError:
            if not lenient or (refused := refused + 1) == len(job_list.jobs):
                raise
            continue
        config, env = plan.config, plan.config.env
        memory = _WORKER_BYTES + plan.cost.memory + env.memory(plan.num_envs)
        demand.memory = max(demand.memory, memory)
        if config.threads != "auto":
            demand.threads = max(demand.threads or 1, config.threads)
        if not plan.options[0].learner.on_host:
            demand.gpus = gpus_to_share(plan)
            demand.devices = demand.gpus or 1
        if isinstance(env, EnvConfig) and not env.library and plan.cost.operations_per_step:
            step = _SECONDS_PER_STEP + _SECONDS_PER_OPERATION * plan.cost.operations_per_step
            seconds = _SECONDS_PER_RUN + config.total_steps * step
            demand.seconds[job.base] = max(seconds, demand.seconds.get(job.base, 0))
    return demand


def workers_and_threads(
    job_list: JobList, jobs: int, demand: Demand, notice: Callable[[str], None]
) -> tuple[int, int]:
    """Returns the number of jobs at once on this machine, and their threads."""
    cores = usable_cores()
    threads = demand.threads or (job_list.threads and min(job_list.threads, cores))
    if (count := job_list.settings.workers) == "auto":
        count = min(jobs, demand.devices or max(1, cores // (threads or 1)))
        if (fitting := max(1, usable_memory() // demand.memory)) < count:
            notice(
                f"a job needs about {demand.memory / 1e9:.1f} GB, so the memory holds only "
                f"{counted(fitting, 'job')} at once. {PREFIX}workers sets another number"
            )
            count = fitting
    count = min(count, jobs)
    return count, threads or max(1, cores // count)
