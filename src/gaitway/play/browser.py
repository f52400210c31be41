"""Serving a player to a browser, in real time."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import redirect_stdout

from gaitway.errors import InputError
from gaitway.play.panel import Panel
from gaitway.play.player import Player
from gaitway.play.scenery import Scenery
from gaitway.play.server import HOST, PrivateServer
from gaitway.play.stage import Stage

_FRAME, _READING = 1 / 60, 0.15  # the least seconds between two pictures, and two readings


def check_port(port: int) -> None:
    """viser would take another in silence, and a forwarded port would then lead elsewhere."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise InputError(f"cannot serve on port {port}: {reason}. Choose another: --port") from None


def serve(player: Player, title: str, port: int, announce: Callable[[str], None]) -> None:
    """Until interrupted. `announce` is given the page's address. Time passes only while watched."""
    stage = Stage(player)
    with redirect_stdout(None):  # viser has a banner, and a farewell
        server = PrivateServer(port)
    try:
        server.gui.configure_theme(
            control_layout="collapsible",
            control_width="large",
            show_logo=False,
            show_share_button=False,
            brand_color=(222, 128, 28),
        )
        server.gui.set_panel_label(title)
        scenery, panel = Scenery(server, stage), Panel(server.gui, player)
        announce(f"http://{HOST}:{server.get_port()}")
        stride = max(1, round(_FRAME / player.env.step_dt))
        interval = stride * player.env.step_dt
        due = read = time.monotonic()
        while True:
            panel.obey()
            if server.get_clients():
                for _ in range(0 if panel.is_paused else stride):
                    player.step()
                    panel.note_step()
                stage.follow(interval)
                scenery.update()
                if due >= read:
                    panel.show()
                    read = due + _READING
            now = time.monotonic()
            due = max(due + interval, now)  # a slow machine runs slowly, and never catches up
            time.sleep(due - now)
    finally:
        with redirect_stdout(None):
            server.stop()
