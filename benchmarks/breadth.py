"""Every task, size, adapter, action term, sensor and randomiser; resets, GRPO and start-up.

It ends with the worst gaps: each is a cost, as a multiple of what it should be near.
"""

import argparse
import inspect
import multiprocessing
import re
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from itertools import repeat

from adapters import makers, repeated, stepper
from robots import PANDA
from tables import head, row
from training import command, peak_bytes

import gaitway
from gaitway import terms
from gaitway.bench.report import POLICY, UPDATE, training_parts
from gaitway.bench.stepping import Bare, Stepper, take_turns
from gaitway.env import MultiAgentEnv
from gaitway.env.devices import one_torch_thread
from gaitway.managers import ActionTerm
from gaitway.managers.task import Randomization
from gaitway.runs import RunConfig
from gaitway.sim.scene import Sensor
from gaitway.tasks.registry import BUILT_IN

ADAPTERS = {name: pair[0] for name, pair in makers().items() if name != "SB3, all infos"}
WARMED, MANY = 64, 1024

NEAR = (0.9, 1.1)
POSE = {"pose_dim": 6, "relative": True, "scale": 0.05}
VIEW = {"pos": (1.5, 0, 0.6), "look_at": (0, 0, 0.3)}
RANDOMISERS = {
    "randomize_mass": {"scale": NEAR},
    "randomize_com": {"x": (-0.02, 0.02)},
    "randomize_friction": {"friction": NEAR},
    "randomize_gains": {"stiffness": NEAR},
    "randomize_motor_strength": {"scale": NEAR},
    "randomize_encoder_bias": {"bias": (-0.02, 0.02)},
    "randomize_latency": {"latency": (0, 0.03)},
}


def acting(func, **settings):
    return {"actions.arm": None, "actions.other": {"func": func, **settings}}


def sensing(sensor, observation):
    return {"sensors.added": sensor, "observations.added.it": observation | {"sensor": "added"}}


# For each task, with some settings: terms, each with the settings that bring it in.
TERMS = [
    (
        "reach",
        {},
        {
            func: acting(func, joints="@arm", scale=0.25)
            for func in ("QposTerm", "DeltaQposTerm", "QposNormalizedTerm", "QvelTerm", "QfTerm")
        }
        | {func: acting(func, **POSE) for func in ("EefPoseTerm", "OperationalSpaceTerm")}
        | {
            "BinaryGripperTerm": {
                "actions.grip": {"func": "BinaryGripperTerm", "joints": ".*_finger"}
            },
            "Camera": sensing({"func": "Camera", **VIEW}, {"func": "camera_rgb"})
            | {"robot.simplify": False},
        },
    ),
    (
        "reach",
        {"robot.file": PANDA},
        {"TendonTerm": {"actions.grip": {"func": "TendonTerm", "tendons": "split", "scale": 0.02}}},
    ),
    (
        "velocity",
        {},
        {
            "LegTargets": {"actions.legs.smoothing": 0.5},
            "ContactSensor": sensing({"func": "ContactSensor"}, {"func": "contacts"}),
            "StepRecord": sensing(
                {"func": "StepRecord", "fields": ("xpos", "cvel")},
                {"func": "recorded", "field": "cvel"},
            ),
        }
        | {
            func: {"events.reset.added": {"func": func, **settings}}
            for func, settings in RANDOMISERS.items()
        },
    ),
]


def peak():
    return peak_bytes(resource.getrusage(resource.RUSAGE_SELF))


def in_motion(env, task, args):
    """Many envs would take long to reach the states of a run, so they are given those of a few."""
    if env.num_envs <= WARMED or env.num_envs % WARMED:
        return Stepper(env, args.seconds, args.clock)
    with gaitway.make(task, WARMED) as few:
        Stepper(few, args.seconds)
        state, copies = few.state_dict(), env.num_envs // WARMED
    env.load_state_dict(
        {
            name: x.repeat_interleave(copies, 0) if x.shape[:1] == (WARMED,) else x
            for name, x in state.items()
        }
    )
    return Stepper(env, 0, args.clock)


def cell(task, num_envs, args):
    """Seconds, and the process's peak memory. An adapter is timed over a recorded step."""
    with gaitway.make(task, num_envs) as env:
        own = in_motion(env, task, args)
        found, blocks = {"bytes": peak()}, {"step": own}
        blocks |= {"bare": Bare(own)} if own.batch else {}
        found |= zip(blocks, take_turns(list(blocks.values()), args.seconds), strict=True)
        result = env.step(next(own.actions))
        blocks = {"one": lambda: env.reset(env_ids=[0]), "all": env.reset}
        found |= zip(
            blocks,
            take_turns([repeated(x, 1, args.clock) for x in blocks.values()], 0),
            strict=True,
        )
        env.step, env.reset = lambda action: result, lambda *args, **kwargs: (result[0], {})
        with one_torch_thread():
            actions = dict.fromkeys(ADAPTERS, own.actions)
            if isinstance(env, MultiAgentEnv):
                actions["skrl"] = repeat(env.action_layout.split(next(own.actions)))
            steps = [stepper(name, make(env), actions[name]) for name, make in ADAPTERS.items()]
            blocks = [repeated(step, 1 if num_envs > MANY else 5, args.clock) for step in steps]
            return found | dict(zip(ADAPTERS, take_turns(blocks, args.seconds / 8), strict=True))


def forked(function, *arguments):
    """In a process of its own, whose peak memory is then the work's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def tasks(args):
    for module in "rsl_rl", "rl_games", "skrl", "sb3", "gymnasium", "torchrl":
        import_module(f"gaitway.rl.{module}")  # once, and not in each fork
    columns = "µs per env", "Of bare", "kB per env", "Reset one", "Reset all"
    title = "A step, resets as shares of it, and the µs that each adapter adds"
    head(title, "Task", "Envs", "Step, µs", *columns, *ADAPTERS)
    history = {task: [] for task in BUILT_IN if re.search(args.only, task)}
    for rows in sorted(args.num_envs):
        for task, before in history.items():
            scale = rows / before[-1]["rows"] if before else 0
            step, size = (scale and scale * before[-1][x] for x in ("step", "own bytes"))
            if rows > MANY and (step > args.longest or size > args.gigabytes * 1e9):
                row(f"`{task}`", rows, "too slow" if step > args.longest else "too large")
            elif time.time() + 10 * step * (rows > MANY) > args.end:
                row(f"`{task}`", rows, "out of time")
            else:
                found = forked(cell, task, rows, args) | {"rows": rows}
                least = before[0] if before and rows >= MANY else found
                found["own bytes"] = found["bytes"] - least["bytes"]
                yield from report(task, found, before[-1] if before else None)
                before.append(found)


def report(task, found, before):
    rows, step, size = found["rows"], found["step"], found["own bytes"]
    share = f"{found['bare'] / step:.0%}" if "bare" in found else None
    resets = [f"{found[name] / step:.0%}" for name in ("one", "all")]
    own = step * 1e6, step * 1e6 / rows, share, size / rows / 1e3 if size > 0 else None
    row(f"`{task}`", rows, *own, *resets, *(found[name] * 1e6 for name in ADAPTERS))
    if rows < MANY:
        return
    name, dearest = f"`{task}` at {rows:,} envs", max(ADAPTERS, key=found.get)
    if share:
        yield step / found["bare"], name, "bare `Batch.step`"
    yield 1 + found[dearest] / step, f"{name}, through {dearest}", "the env alone"
    yield found["all"] / step, f"{name}, resetting all", "a step"
    yield 1 + found["one"] / step, f"{name}, a step and one more reset", "a step"
    if before and before["rows"] >= MANY:
        scale, fewer = before["rows"] / rows, f"that at {before['rows']:,}"
        yield scale * step / before["step"], f"{name}, time per env", fewer
        if before["own bytes"] > 2e7:  # less is lost in what the allocator keeps
            yield scale * size / before["own bytes"], f"{name}, memory per env", fewer


def term_costs(args):
    rows = min(MANY, max(args.num_envs))
    head(f"A step of {rows:,} envs with each term", "Term", "Task", "µs", "Without", "Ratio")
    for task, given, cases in TERMS:
        if not (chosen := [name for name in cases if re.search(args.only, name)]):
            continue
        with gaitway.make(task, rows, overrides=given) as plain:
            base = Stepper(plain, args.seconds, args.clock)
            for name in chosen:
                with gaitway.make(task, rows, overrides=given | cases[name]) as env:
                    own = Stepper(env, args.seconds, args.clock)
                    step, without = take_turns([own, base], args.seconds)
                row(f"`{name}`", f"`{task}`", step * 1e6, without * 1e6, step / without)
                yield step / without, f"`{task}` with `{name}`", "the task as it is"
    for name, kind in inspect.getmembers(terms, inspect.isclass):
        is_timed = any(name in cases for *_, cases in TERMS)
        if issubclass(kind, ActionTerm | Sensor | Randomization) and not is_timed:
            row(f"`{name}`", "has no case")


def grpo(args):
    head("Training's steps per second", "Task", "Algorithm", "Steps/s", "Policy", "Update")
    for task in filter(re.compile(args.only).search, ("cartpole", "reach", "velocity")):
        rates = {}
        for algo in "ppo", "grpo":
            config = RunConfig.of(task).changed({"algo": algo})
            rows = min(config.agent.num_envs, max(args.num_envs))
            parts = training_parts(config.changed({"agent.num_envs": rows}), 3 * args.seconds)
            whole = sum(parts.values())
            rates[algo] = rows / whole
            row(
                f"`{task}`",
                algo,
                rates[algo],
                *(f"{parts[x] / whole:.0%}" for x in (POLICY, UPDATE)),
            )
        yield rates["ppo"] / rates["grpo"], f"a step of GRPO on `{task}`", "one of PPO"


def start_up(args):
    head("Commands that have next to nothing to do", "Command", "Seconds")
    with tempfile.TemporaryDirectory() as run:
        for words in (
            "--help",
            "list",
            "show cartpole",
            "train cartpole --iterations 1 --out RUN",
            "resume RUN --iterations 2",
            "export RUN",
            "eval RUN",
            "bench cartpole --seconds 0.01",
        ):
            seconds, _ = command(*(run if word == "RUN" else word for word in words.split()))
            row(f"`{words}`", seconds)
            if " " not in words:
                yield seconds / 0.5, f"`gaitway {words}`", "half a second"


# The tasks come first, since a process that has run torch's threads cannot safely fork.
PARTS = {"tasks": tasks, "terms": term_costs, "grpo": grpo, "start-up": start_up}
SECONDS_OF = {"terms": 50, "grpo": 25, "start-up": 35}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", default="", help="a pattern in the names of tasks and terms")
    parser.add_argument("--num-envs", nargs="+", type=int, default=[1, 64, 1024, 16384])
    parser.add_argument("--seconds", type=float, default=0.5, help="for each comparison")
    parser.add_argument("--minutes", type=float, default=6, help="in all; large sizes give way")
    parser.add_argument("--longest", type=float, default=2.5, help="seconds that a step may take")
    parser.add_argument("--gigabytes", type=float, default=4, help="that an env may take")
    parser.add_argument(
        "--cpu-time",
        dest="clock",
        action="store_const",
        const=time.process_time,
        default=time.perf_counter,
        help="for the tasks and terms, on a machine that is shared",
    )
    args = parser.parse_args()
    args.end = time.time() + 60 * args.minutes - sum(SECONDS_OF.get(x, 0) for x in args.parts)
    warnings.simplefilter("ignore")
    gaps = [gap for name, part in PARTS.items() if name in args.parts for gap in part(args)]
    head("The worst gaps", "Cost", "Of", "As a multiple of")
    for gap in sorted((gap for gap in gaps if gap[0] > 1.05), reverse=True)[:30]:
        row(*gap)
