"""Isaac Lab's tasks by id: their configs, and launching the simulator that they need."""

import atexit
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, redirect_stdout
from dataclasses import is_dataclass
from typing import Any, Literal

import gymnasium
import isaaclab_tasks  # noqa: F401 (it fills the registry)
import torch
from isaaclab.app import launch_simulation, validate_launch
from isaaclab.cli import load_external_tasks
from isaaclab_tasks.utils import resolve_task_config

from gaitway.env.devices import find_device
from gaitway.errors import InputError
from gaitway.sources.base import Registered, SourceEnv
from gaitway.sources.isaaclab.envs import wrap
from gaitway.sources.managed import DECIDED
from gaitway.sources.settings import find, given_in, lay_onto, require_known, trying

_SELECTORS = ("physics", "renderer", "presets")
_REMOTE = ("http://", "https://", "omniverse://", "s3://")
_kit: list[ExitStack] = []
_live: list[SourceEnv] = []


def make(
    num_envs: int,
    device: str | torch.device,
    seed: int,
    *,
    id: str,
    env: dict[str, Any] | None = None,
    physics: str | None = None,
    renderer: str | None = None,
    presets: str | None = None,
    frontend: Literal["torch", "warp"] = "torch",
    groups: dict[str, tuple[str, ...]] | None = None,
    clip_actions: float | None = None,
    download: bool = False,
) -> SourceEnv:
    """`env` has paths into the task's config. Remote assets are fetched only with `download`."""
    if _live:
        raise InputError("Isaac Lab allows one env in a process: close the other first")
    selectors = {"physics": physics, "renderer": renderer, "presets": presets}
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        cfg = _config(id, selectors, env or {})
        cfg.scene.num_envs, cfg.sim.device, cfg.seed = (
            num_envs,
            str(find_device(device)),
            seed % 2**32,
        )
        if not download and (remote := list(_remote_assets(cfg, "env"))):
            raise InputError(
                f"download: {id} would fetch {', '.join(remote[:8])} from an asset server. "
                "Set download=true to allow that, or give each a local path or its owner null"
            )
        with trying(id, env):
            _launch(cfg, stack)
            if frontend == "warp":
                from isaaclab_experimental.envs.frontend import WarpFrontend

                bare = WarpFrontend.build_env(cfg, id)
            else:
                bare = gymnasium.make(id, cfg=cfg)
        stack.callback(bare.close)
        made = wrap(bare, seed, groups=groups, clip_actions=clip_actions)
        _live.append(made)
        stack.callback(_live.clear)
        made.on_close = stack.pop_all().close
    return made


def _launch(cfg: Any, stack: ExitStack) -> None:
    """Kit starts once in a process and ends it on closing, so it stays until the exit."""
    arguments = {"device": cfg.sim.device}
    if not validate_launch(cfg, dict(arguments))[1]:
        stack.enter_context(launch_simulation(cfg, arguments))
    elif not _kit:
        lasting = ExitStack()
        lasting.enter_context(launch_simulation(cfg, arguments))
        _kit.append(lasting)
        atexit.register(lasting.close)


def _resolve(id: str, agent: str | None, selectors: Mapping[str, Any], *more: str) -> Any:
    load_external_tasks()
    tasks = (
        name for name, spec in gymnasium.registry.items() if "env_cfg_entry_point" in spec.kwargs
    )
    require_known(id, tasks, "Isaac Lab")
    chosen = [f"{name}={selectors[name]}" for name in _SELECTORS if selectors.get(name)]
    try:
        return resolve_task_config(id, agent, overrides=[*chosen, *more])
    except ValueError as error:
        raise InputError(str(error)) from None


def _config(id: str, selectors: Mapping[str, Any], settings: Mapping[str, Any]) -> Any:
    """A name given for a whole section chooses a preset, which Isaac Lab resolves."""
    cfg, values = _resolve(id, None, selectors)[0], given_in(settings)
    named = [
        path
        for path, value in values.items()
        if isinstance(value, str) and value.isidentifier() and is_dataclass(find(cfg, path)[2])
    ]
    if named:
        cfg = _resolve(id, None, selectors, *(f"env.{path}={values.pop(path)}" for path in named))[
            0
        ]
    for path in named:
        if isinstance(name := find(cfg, path)[2], str):
            raise InputError(f'env.{path}: holds settings, and has no preset "{name}"')
    lay_onto(cfg, values, DECIDED | {"compute_final_obs": "gaitway captures them itself"})
    return cfg


def _remote_assets(node: Any, path: str, seen: tuple[int, ...] = ()) -> Iterator[str]:
    if isinstance(node, str) and node.startswith(_REMOTE):
        yield path
    elif id(node) not in seen and not isinstance(node, type):
        children: Any = vars(node) if is_dataclass(node) else node
        children = dict(enumerate(children)) if isinstance(children, list | tuple) else children
        for name, child in children.items() if isinstance(children, dict) else ():
            yield from _remote_assets(child, f"{path}.{name}", (*seen, id(node)))


def registered(id: str, library: str, algo: str, **settings: Any) -> Registered:
    """The config for `library` if the task has one, and otherwise that of its default library."""
    with redirect_stdout(sys.stderr):
        cfg = _resolve(id, None, settings)[0]
        entries = gymnasium.spec(id).kwargs
        others = entries.get("default_agent"), "rsl_rl", "skrl", "rl_games", "sb3", "torchrl"
        for name in f"{library}_{algo}", library, *others:
            if entries.get(key := f"{name}_cfg_entry_point"):
                config = _resolve(id, key, settings)[1]
                config = config if isinstance(config, dict) else config.to_dict()
                owner = library if name == f"{library}_{algo}" else name
                return Registered(owner, config, cfg.scene.num_envs)
    return Registered(num_envs=cfg.scene.num_envs)
