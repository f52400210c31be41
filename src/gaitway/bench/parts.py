"""Timing the parts of a step. Only an env that is made for the purpose has timers."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from gaitway.bench.stepping import clock_for
from gaitway.config import Term
from gaitway.env import DirectEnv, Env
from gaitway.env.devices import find_device
from gaitway.managers import SceneEnv, Task, TaskEnv
from gaitway.runs import RunConfig
from gaitway.sources.base import SourceEnv

REST = "the rest of the env"

_OF_A_TERM = "__call__", "process", "apply", "prepare", "update", "reset"
_OF_A_DIRECT_ENV = "start", "advance", "observe", "rewards", "terminations", "metrics", "prepare"
_OF_A_SOURCE = {"advance": "simulator.step", "after_ends": "simulator.reset"}
_OF_THE_PHYSICS = {
    "step": "physics.step",
    "output": "physics.forward",
    "ray": "physics.rays",
    "derive": "physics.constants",
}


class Stopwatch:
    """Seconds by name. What one timed call spends in another counts only for the inner one."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._clock, self._inside = clock, [0.0]

    def timed(self, name: str, call: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(call)
        def timed_call(*args: Any, **kwargs: Any) -> Any:
            self._inside.append(0.0)
            start = self._clock()
            try:
                return call(*args, **kwargs)
            finally:
                spent = self._clock() - start
                self.seconds[name] += spent - self._inside.pop()
                self._inside[-1] += spent

        return timed_call

    def attach(self, owner: object, names: dict[str, str]) -> None:
        """Time some methods of `owner`, each under the name given for it."""
        for method, name in names.items():
            setattr(owner, method, self.timed(name, getattr(owner, method)))


def timed_env(config: RunConfig) -> tuple[Env, Stopwatch]:
    """`config`'s env, and the stopwatch that is running on its parts."""
    watch = Stopwatch(clock_for(find_device(config.sim_device)))

    class TimedEnv(TaskEnv):
        def _build_term(self, path: str, term: Term, base: type, *args: Any) -> Any:
            return _timed_term(watch, path, super()._build_term(path, term, base, *args))

    env: Env
    if isinstance(config.task, Task):
        env = TimedEnv(config.task, config.agent.num_envs, config.sim_device, config.seed)
    else:
        env = config.make_env()
        if isinstance(env, DirectEnv):
            watch.attach(env, {hook: hook for hook in _OF_A_DIRECT_ENV})
    if isinstance(env, SourceEnv):
        watch.attach(env, _OF_A_SOURCE)
    if isinstance(env, SceneEnv):
        watch.attach(env.scene.backend, _OF_THE_PHYSICS)
    watch.attach(env, {"step": REST})
    return env, watch


def _timed_term(watch: Stopwatch, path: str, built: Any) -> Any:
    """The term with a subclass for its class, since a call does not look at the instance."""
    kind = type(built)
    own = [name for name in _OF_A_TERM if any(name in vars(base) for base in kind.__mro__)]
    if not own:
        return built
    methods = {name: watch.timed(path, getattr(kind, name)) for name in own}
    timed = type(kind.__name__, (kind,), {"__slots__": (), **methods})
    if kind is partial:
        return timed(built.func, *built.args, **built.keywords)
    object.__setattr__(built, "__class__", timed)
    return built
