"""Creates a W&B workspace with panels for the metrics that runs log."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from runner.dashboards.settings import changes_in, online, service
from runner.errors import InputError

KEYS = ("algo.learning_rate", "algo.gamma", "policy.hidden_size", "env.num_envs", "total_steps")
_LINES = {
    "Return": ("episode_return", "eval_return", "episode_length"),
    "Losses": (
        *("loss", "policy_loss", "value_loss", "entropy", "kl", "clip_fraction"),
        *("explained_variance", "q_value", "gradient_norm", "learning_rate"),
    ),
    "Speed": ("steps_per_second",),
}


def create_workspace(words: Sequence[str], name: str, keys: Sequence[str]) -> str:
    """Adds a saved view to the project, leaves other views alone, and returns its URL."""
    config = online(changes_in(words, ("project", "entity")))
    if not find_spec("wandb_workspaces"):
        raise InputError("this needs runner's extra `workspace`: pip install wandb-workspaces")
    with service(f"create a workspace in the project {config.project}"):
        import wandb
        from wandb_workspaces.workspaces import Workspace, WorkspaceSettings

        api = wandb.Api()
        if not (entity := config.entity or api.default_entity):
            raise InputError("your W&B account has no default entity. Give wandb.entity=NAME.")
        api.create_project(config.project, entity)  # does nothing if the project exists
        settings = WorkspaceSettings(x_axis="Step")
        return str(Workspace(entity, config.project, name, _sections(keys), settings).save().url)


def _sections(keys: Sequence[str]) -> list[Any]:
    import wandb_workspaces.reports.v2 as wr
    from wandb_workspaces.workspaces import Section

    panels: dict[str, list[Any]] = {
        name: [wr.LinePlot(metric, "Step", [metric], title_x="env steps") for metric in metrics]
        for name, metrics in _LINES.items()
    }
    panels["Return"] += [
        wr.LinePlot("episode_return by seconds", "seconds", ["episode_return"]),
        wr.MediaBrowser("The agent", media_keys=["video"]),
    ]
    panels["Speed"].append(wr.LinePlot("Where the time goes", "Step", metric_regex="^seconds_"))
    score, seconds = wr.SummaryMetric("eval_return"), wr.SummaryMetric("train_seconds")
    columns = [wr.ParallelCoordinatesPlotColumn(one) for one in (*map(wr.Config, keys), score)]
    panels["Sweep"] = [
        wr.ScatterPlot("Score against time", seconds, score),
        wr.ParallelCoordinatesPlot(columns, "Parameters and score"),
        wr.ParameterImportancePlot("eval_return"),
    ]
    return [Section(name, some, is_open=True) for name, some in panels.items()]
