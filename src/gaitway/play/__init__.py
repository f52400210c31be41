"""Watching one env: in a browser, or as a video. Each of the two imports its own libraries."""

from gaitway.play.player import Player, open_player

__all__ = ["Player", "open_player"]
