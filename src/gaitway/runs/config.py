"""What a run is: a task with its settings, a learner, a seed, and two devices."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from gaitway import ranks
from gaitway.config import Agent, apply, at, describe, dump_yaml, flatten
from gaitway.config.values import coerce, expand_path
from gaitway.env import Env
from gaitway.errors import InputError
from gaitway.rl import Trainer, make_trainer
from gaitway.rl.libraries import has_schedule
from gaitway.tasks.files import FORMAT, TaskFile, anchored, is_config_file, read_task_file
from gaitway.tasks.loading import Declaration, Layer, agent_of, load_task, make
from gaitway.tasks.sourced import SourceTask

_FREE = (
    "agent.iterations",
    "agent.save_seconds",
    "agent.eval_every",
    "physics.threads",
    "physics.engine",
    "physics.contact_buffer",
    "physics.constraint_buffer",
    "physics.deterministic",
    "robot.file",
    "solved.",
)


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
    has_devices: bool = field(default=False, compare=False, repr=False, kw_only=True)
    """Whether a setting gave either device. If none did, the command chooses them."""
    origin: tuple[Declaration, tuple[Layer, ...]] | None = field(
        default=None, compare=False, repr=False
    )
    """A task, and the layers that made it from `name`. While it is `task`, they are applied anew
    whenever the robot or the learner changes, since the defaults depend on those."""

    @staticmethod
    def of(name: str | None, file: Path | None = None) -> "RunConfig":
        """The task called `name`, with the settings of a config file. Either may name the task.

        `name` may be a config file too, whose settings come first.
        """
        if name is not None and is_config_file(name):
            config = RunConfig.of(None, expand_path(name))
            return config.with_file(file, read_task_file(file, config.name)) if file else config
        name = anchored(name, Path()) if name else None
        if file is None:
            if name is None:
                raise InputError("name a task, as an argument or as `task` in a config file")
            task = load_task(name)
            return RunConfig(name, task, origin=(task, ()))
        content = read_task_file(file, name)
        with at("" if name else str(file), separator=": "):
            config = RunConfig.of(content.task)
        return config.with_file(file, content)

    def with_file(self, file: Path, content: TaskFile) -> "RunConfig":
        return self._with(Layer(content.settings, file, content.is_saved))

    def changed(self, overrides: Mapping[str, Any]) -> "RunConfig":
        """With overrides of the task's settings, and of this config's own fields."""
        return self._with(Layer(overrides))

    def _with(self, layer: Layer) -> "RunConfig":
        settings, own = dict(layer.settings), {}
        with at(str(layer.file or ""), separator=": "):
            for name, kind in _own_fields().items():
                if name in settings:
                    with at(name):
                        own[name] = coerce(settings.pop(name), kind)
            if not 0 <= own.get("seed", 0) < 2**63:
                raise InputError(f"seed: must be from 0 to 2^63 - 1, not {own['seed']}")
        if own.keys() & {"sim_device", "rl_device"}:
            own["has_devices"] = True
        layer, config = replace(layer, settings=settings), replace(self, **own)
        if layer.is_saved or self.origin is None or self.origin[0] is not self.task:
            return replace(config, task=layer.onto(self.task), origin=None)
        layers, library, algo = (*self.origin[1], layer), config.library, config.algo
        is_other = (library, algo) != (self.library, self.algo)
        if is_other or isinstance(self.task, SourceTask) or layer.robot_file():
            defaults = (
                [] if has_schedule(library, algo) else [Layer({"agent.schedule": "constant"})]
            )
            task = load_task(self.name, *defaults, *layers, library=library, algo=algo)
        else:
            task = layer.onto(self.task)
        return replace(config, task=task, origin=(task, layers))

    @property
    def agent(self) -> Agent:
        return agent_of(self.task)

    def make_env(self) -> Env:
        return make(self.task, self.agent.num_envs, self.sim_device, ranks.seed_of(self.seed))

    def make_trainer(self, env: Env, to_restore: bool = False) -> Trainer:
        agent = self.agent
        if to_restore:  # a checkpoint has the reference policy, whose own file may be gone
            agent = replace(agent, grpo=replace(agent.grpo, reference=None))
        elif agent.grpo.reference and self.algo != "grpo":
            raise InputError(f"agent.grpo.reference: is for --algo grpo, and not for {self.algo}")
        seed = ranks.seed_of(self.seed)
        return make_trainer(env, agent, self.rl_device, seed, self.library, self.algo)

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

    def to_yaml(self, env: Env) -> str:
        own = {name: getattr(self, name) for name in _own_fields()}
        settings = {"format": FORMAT, "task": self.name} | own | describe(self.task)
        return f"# An episode has at most {env.max_episode_length} steps.\n{dump_yaml(settings)}"


def without_warp(task: Declaration) -> Declaration:
    """For the CPU, where a controller is exported and judged in plain MuJoCo."""
    asks_for_it = flatten(task).get("physics.engine") == "warp"
    return apply(task, {"physics.engine": None}) if asks_for_it else task


def _own_fields() -> dict[str, Any]:
    """The settings of a run that are not its task's, with their types."""
    return {own.name: own.type for own in fields(RunConfig)[2:] if own.compare}
