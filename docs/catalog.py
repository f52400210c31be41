"""Writes the table of built-in tasks in `catalog.md`. `make docs` runs it."""

from pathlib import Path

from gymnasium import spaces

import gaitway
from gaitway.tasks.loading import agent_of, load_task, solved_of
from gaitway.tasks.registry import BUILT_IN

PAGE = Path(__file__).with_suffix(".md")
HEAD = """\
# Built-in tasks

<!-- Written by `make docs`. -->

Each trains with `gaitway train TASK` and any library. "Tuned for" names those that its defaults
were tried on, and "Steps" is what they train for. Sizes are those of gaitway's own robots.
[Benchmarks](benchmarks.md) has the times.

| Task | What it is | Policy sees | Action | Episode | Steps | Solved by | Tuned for |
|---|---|---|---|---|---|---|---|
"""


def size(space):
    if isinstance(space, spaces.Dict):
        return ", ".join(f"{name} {size(part)}" for name, part in space.items())
    return "x".join(map(str, space.shape))


def row(name, entry):
    task = load_task(name)
    agent, solved = agent_of(task), solved_of(task)
    verdict = ", ".join(f"{key} {solved[key]}" for key in solved.settings)
    with gaitway.make(task) as env:
        cells = [
            f"`{name}`",
            entry.summary,
            size(env.single_observation_space["policy"]),
            size(env.single_action_space),
            f"{env.max_episode_length} x {1000 * env.step_dt:g} ms",
            f"{agent.num_envs * agent.horizon * agent.iterations / 1e6:.2g} M",
            f"`{solved.name}`" + f" ({verdict})" * bool(verdict),
            ", ".join(entry.tuned_for),
        ]
    return f"| {' | '.join(cells)} |\n"


def text():
    return HEAD + "".join(row(name, entry) for name, entry in BUILT_IN.items())


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
