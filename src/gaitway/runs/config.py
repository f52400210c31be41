"""What a run is: a task with its settings, a learner, a seed, and two devices."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from gaitway.config import Agent, apply, at, describe, dump_yaml, flatten, read_config
from gaitway.config.values import coerce, expand_path
from gaitway.env import DirectEnv
from gaitway.errors import InputError
from gaitway.rl import Trainer, make_trainer
from gaitway.tasks.loading import Declaration, agent_of, load_task, make

FORMAT = 1

_FREE = ("agent.iterations", "agent.save_seconds", "physics.threads", "robot.file", "solved.")


@dataclass(frozen=True)
class RunConfig:
    name: str
    task: Declaration
    seed: int = 0
    sim_device: str = "cpu"
    rl_device: str | None = None
    """By default, the simulation's."""
    library: str = "gaitway"
    algo: str = "ppo"

    @staticmethod
    def of(name: str | None, file: Path | None = None) -> "RunConfig":
        """The task called `name`, with the settings of a config file. Either may name the task."""
        settings = read_config(file) if file else {}
        with at(str(file or ""), separator=": "):
            version = settings.pop("format", None)
            check_format(FORMAT if version is None else version)
            named = settings.pop("task", None)
            if named is not None:
                assert file is not None
                with at("task"):
                    named = _anchored(coerce(named, str), file.parent)
        name = _anchored(name, Path()) if name else named
        if name is None:
            raise InputError("name a task, as an argument or as `task` in a config file")
        if named not in (None, name):
            raise InputError(f'{file}: is for the task "{named}", and not for "{name}"')
        config = RunConfig(name, load_task(name))
        with at(str(file or ""), separator=": "):
            # A file with a format is a saved config, which lists every term that its run had.
            return config.changed(settings, file.parent if file else None, version is not None)

    def changed(
        self, overrides: Mapping[str, Any], folder: Path | None = None, exact: bool = False
    ) -> "RunConfig":
        """With overrides of the task's settings, and of this config's own fields."""
        overrides, own = dict(overrides), {}
        for field in fields(self)[2:]:
            if field.name in overrides:
                with at(field.name):
                    own[field.name] = coerce(overrides.pop(field.name), field.type)
        if not 0 <= own.get("seed", 0) < 2**63:
            raise InputError(f"seed: must be from 0 to 2^63 - 1, not {own['seed']}")
        return replace(self, task=apply(self.task, overrides, folder, exact=exact), **own)

    @property
    def agent(self) -> Agent:
        return agent_of(self.task)

    def make_env(self) -> DirectEnv:
        return make(self.task, self.agent.num_envs, self.sim_device, self.seed)

    def make_trainer(self, env: DirectEnv) -> Trainer:
        return make_trainer(env, self.agent, self.rl_device, self.seed, self.library, self.algo)

    def check_reopens(self) -> None:
        """Refuse now what a saved config could not bring back, such as a lambda in an override."""
        apply(load_task(self.name), describe(self.task), exact=True)

    def fixed_settings(self) -> dict[str, Any]:
        """The settings that a checkpoint depends on: not where files are, or when to stop."""
        return {"library": self.library, "algo": self.algo} | {
            path: value
            for path, value in flatten(self.task).items()
            if not path.startswith(_FREE) and not (path.endswith("func") and ".py:" in value)
        }

    def to_yaml(self, env: DirectEnv) -> str:
        own = {field.name: getattr(self, field.name) for field in fields(self)[2:]}
        settings = {"format": FORMAT, "task": self.name} | own | describe(self.task)
        return f"# An episode has at most {env.max_episode_length} steps.\n{dump_yaml(settings)}"


def check_format(version: Any) -> None:
    if version != FORMAT:
        raise InputError(f"format: is {version!r}, and this version of gaitway reads {FORMAT}")


def _anchored(name: str, folder: Path) -> str:
    """`file.py:function` with an absolute path, so that the run opens from any folder."""
    source, _, function = name.rpartition(":")
    if not source.endswith(".py"):
        return name
    return f"{(folder / expand_path(source)).resolve()}:{function}"
