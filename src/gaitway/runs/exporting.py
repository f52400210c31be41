"""Writing `policy.onnx`: the whole controller, in one file."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from gaitway.env import Env
from gaitway.env.tree import leaves, tree_map
from gaitway.errors import InputError
from gaitway.garbage import no_collection
from gaitway.managers import TaskEnv
from gaitway.managers.controller import TARGET_OUTPUTS, TaskController, exported_terms
from gaitway.policy import FORMAT, METADATA_KEY
from gaitway.rl import Policy
from gaitway.runs.config import RunConfig, without_warp
from gaitway.runs.folder import Run
from gaitway.sources.base import SourceEnv
from gaitway.tasks.loading import make
from gaitway.tasks.sourced import SourceTask

_OPSET = 18
_RESERVED = {"state", "action", "next_state", *TARGET_OUTPUTS.values()}


class DirectController(nn.Module):
    """For an env that is not made of terms: each tensor of its `policy` group is an input."""

    target_names: tuple[str, ...] = ()

    def __init__(self, env: Env, policy: Policy) -> None:
        super().__init__()
        self.policy, self._bounds = policy, env.action_bounds
        self._group, self._names = env.get_observations()["policy"], list(readings_of(env))
        self.state_size = 1 + policy.state_size

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        *readings, state = inputs
        group = tree_map(lambda _: readings.pop(0), self._group)
        action, recurrent = self.policy.step(group, state[:, 1:])
        action = action.clamp(*self._bounds) if self._bounds else action.float()
        return action, torch.cat([state[:, :1] * 0, recurrent], 1)

    def metadata(self) -> dict[str, Any]:
        lists = "joints", "default_pos", "stiffness", "damping", "joint_damping", "effort_limit"
        inputs = {name: {"unit": "", "frame": ""} for name in self._names}
        return {"inputs": inputs} | {name: [] for name in lists}


def readings_of(env: Env) -> dict[str, Tensor]:
    """The inputs of the env's exported controller, as they are now."""
    if isinstance(env, TaskEnv):
        return env.observations["policy"].readings()
    return {name: x.float().cpu() for name, x in leaves(env.get_observations()["policy"], "policy")}


def check_exportable(env: Env) -> None:
    for name in readings_of(env).keys() & _RESERVED:
        raise InputError(f"observations.policy.{name}: the exported controller uses this name")
    if isinstance(env, TaskEnv):
        exported_terms(env)


def export(run: Run, best: bool = False) -> Path:
    """Write the controller of the run's last checkpoint, or of its `best`."""
    config = replace(run.config(), rl_device="cpu")
    checkpoint = run.load_checkpoint(best)
    with (
        _env_to_export(config) as env,
        closing(config.make_trainer(env, to_restore=True)) as trainer,
    ):
        run.restore(config, trainer, checkpoint)
        content = to_onnx(env, trainer.policy())
    is_same = run.policy_file.is_file() and run.policy_file.read_bytes() == content
    verdict = [run.report_file, run.details_file, run.eval_file]
    run.write(run.policy_file, content, outdates=[] if is_same else verdict)
    return run.policy_file


@contextmanager
def _env_to_export(config: RunConfig) -> Iterator[Env]:
    """On the CPU, with training's number of envs: some learners size their state by it."""
    if not isinstance(config.task, SourceTask):
        with replace(config, task=without_warp(config.task), sim_device="cpu").make_env() as env:
            yield env
        return
    with make(config.task, 1, config.sim_device) as env:
        assert isinstance(env, SourceEnv)
        yield env.outline(config.agent.num_envs)


def to_onnx(env: Env, policy: Policy) -> bytes:
    """`policy`, with everything that `env` does before and after it. `env` is on the CPU."""
    module: TaskController | DirectController = (
        TaskController(env, policy) if isinstance(env, TaskEnv) else DirectController(env, policy)
    )
    outputs = ["action", "next_state", *module.target_names]
    # Two rows, since the exporter would take a single one for the only size there is.
    inputs = {name: value[[0, 0]].contiguous() for name, value in readings_of(env).items()}
    inputs["state"] = torch.zeros(2, module.state_size)
    rows = {0: torch.export.Dim("N")}
    shapes = (rows,) * len(inputs)

    disabled = logging.root.manager.disable
    logging.disable()  # the exporter logs about its own internals, and raises what matters
    try:
        with warnings.catch_warnings(), no_collection():  # which would take a quarter of its time
            warnings.simplefilter("ignore")
            program = torch.onnx.export(
                module.eval(),
                tuple(inputs.values()),
                output_names=[f"output.{name}" for name in outputs],
                dynamic_shapes=(shapes,),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    finally:
        logging.disable(disabled)
    assert program is not None
    model = program.model_proto
    _tidy(model.graph, [*inputs, *outputs])
    metadata = {"format": FORMAT, "control_dt": env.step_dt, "quaternions": "wxyz"}
    model.metadata_props.add(key=METADATA_KEY, value=json.dumps(metadata | module.metadata()))
    return model.SerializeToString()


def _tidy(graph: Any, ports: list[str]) -> None:
    """Name the ports, keep inner names apart from theirs, and drop the exporter's stack traces."""
    names = {
        port.name: name for port, name in zip([*graph.input, *graph.output], ports, strict=True)
    }

    def rename(name: str) -> str:
        return name and names.get(name, f"inner.{name}")  # no port's name begins so

    graphs = [graph]
    for part in graphs:  # which grows by the bodies of loops
        for value in *part.input, *part.output, *part.value_info, *part.initializer:
            value.name = rename(value.name)
            del value.metadata_props[:]
        for node in part.node:
            node.input[:], node.output[:] = [*map(rename, node.input)], [*map(rename, node.output)]
            graphs += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
            del node.metadata_props[:]
        del part.metadata_props[:]
