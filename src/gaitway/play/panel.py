"""The browser's controls and readings."""

import math
from collections.abc import Callable
from functools import partial
from html import escape
from queue import SimpleQueue
from typing import Any

import numpy as np
import viser

from gaitway.play.player import Player

_SLIDERS = [
    ("Forward", "I", "K"),
    ("Left", "U", "O"),
    ("Turn left", "J", "L"),
]
"""For each axis of the command: its label, and the keys for more and for less."""
_PRESSES = 4  # of a key, from rest to the end of a slider
_SMOOTHING = 0.3  # seconds


class Panel:
    """Clicks and keys arrive on the server's threads, and wait there for `obey`."""

    def __init__(self, gui: viser.GuiApi, player: Player) -> None:
        self._gui, self._player, self.is_paused = gui, player, False
        self._asked: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._rates = dict.fromkeys(player.rewards, 0.0)
        self._status = gui.add_html("")
        self._pause = self._button("Pause", "space", self._toggle)
        self._button("Reset", "R", player.reset)
        self._button("Shove", "P", lambda: player.shove(strength.value))
        label = "Shove, m/s" if player.floats else "Shove, per joint"
        strength = gui.add_slider(label, 0.0, 3.0, 0.1, 1.0)
        if player.terrain and player.terrain.levels > 1:
            level = gui.add_slider("Terrain level", 0, player.terrain.levels - 1, 1, player.level)
            level.on_update(self._later(lambda: self._start_on(level.value)))
        self._sliders: list[viser.GuiSliderHandle[float]] = []
        if player.limits is not None:
            with gui.add_folder("Steer, in m/s and rad/s"):
                self._add_steering(player.limits)
        with gui.add_folder("Reward per second"):
            self._rewards = gui.add_html("")
        self.show()

    def obey(self) -> None:
        while not self._asked.empty():
            self._asked.get()()
        if self._sliders:
            self._player.velocity = np.array([slider.value for slider in self._sliders], float)

    def note_step(self) -> None:
        step_dt = self._player.env.step_dt
        share = 1 - math.exp(-step_dt / _SMOOTHING)
        for name, reward in self._player.rewards.items():
            self._rates[name] += share * (reward / step_dt - self._rates[name])

    def show(self) -> None:
        player = self._player
        rows = [("Episode", f"{player.seconds:.1f} s")]
        if self._sliders and player.floats:
            vx, vy, _ = player.robot.base_lin_vel_b[0].tolist()
            turn = float(player.robot.base_ang_vel_b[0, 2])
            rows.append(("Velocity", f"{vx:+.2f}  {vy:+.2f}  {turn:+.2f}"))
        rows.append(("Last ending", player.ending or "-"))
        self._status.content = _table("status", [(name, "", value) for name, value in rows])
        most = max(map(abs, self._rates.values()), default=0) or 1
        terms = [(name, _bar(rate / most), f"{rate:+.3f}") for name, rate in self._rates.items()]
        total = ("total", "", f"{sum(self._rates.values()):+.3f}")
        self._rewards.content = _table("rewards", [*terms, total])

    def _add_steering(self, limits: np.ndarray) -> None:
        for (label, more, less), (low, high) in zip(_SLIDERS, limits.tolist(), strict=True):
            start = min(max(0.0, low), high)
            slider = self._gui.add_slider(
                f"{label} ({more}/{less})", low, high, 0.005, start, disabled=low == high
            )
            self._sliders.append(slider)
            press = max(-low, high) / _PRESSES
            self._key(f"{label}: more", more, partial(_move, slider, press))
            self._key(f"{label}: less", less, partial(_move, slider, -press))
        self._button("Stop", "X", self._stop)

    def _stop(self) -> None:
        for slider in self._sliders:
            _move(slider, -slider.value)

    def _toggle(self) -> None:
        self.is_paused = not self.is_paused
        self._pause.label = f"{'Resume' if self.is_paused else 'Pause'} (space)"

    def _start_on(self, level: int) -> None:
        self._player.level = level
        self._player.reset()

    def _button(self, label: str, key: Any, action: Callable[[], None]) -> viser.GuiButtonHandle:
        self._key(label, key, action)
        button = self._gui.add_button(f"{label} ({key})")
        button.on_click(self._later(action))
        return button

    def _key(self, label: str, key: Any, action: Callable[[], None]) -> None:
        self._gui.add_command(label, hotkey=key).on_trigger(self._later(action))

    def _later(self, action: Callable[[], None]) -> Callable[[Any], None]:
        return lambda _: self._asked.put(action)


def _move(slider: Any, by: float) -> None:
    slider.value = round(min(max(slider.value + by, slider.min), slider.max), 3)


def _bar(share: float) -> str:
    colour = "#1ab873" if share > 0 else "#e5533d"
    return f'<div style="height:0.6em;width:{abs(share):.0%};background:{colour}"></div>'


def _table(kind: str, rows: list[tuple[str, str, str]]) -> str:
    """Each row is text, markup, text."""
    lines = "".join(
        f'<tr><td style="overflow-wrap:anywhere">{escape(name)}</td>'
        f'<td style="width:{30 if markup else 0}%">{markup}</td>'
        f'<td style="text-align:right;white-space:pre-wrap">{escape(value)}</td></tr>'
        for name, markup, value in rows
    )
    style = "width:100%;padding:0 0.8em 0.5em;font-size:0.8em;font-variant-numeric:tabular-nums"
    return f'<table class="{kind}" style="{style}">{lines}</table>'
