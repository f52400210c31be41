"""viser's server, for this machine's browser and for no other site that is open in it."""

import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from unittest.mock import patch

import viser
from websockets.asyncio.server import ServerConnection, serve
from websockets.http11 import Request, Response

HOST = "127.0.0.1"
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")  # a forward may have any port
_REFUSAL = "gaitway play answers only its own page, opened as localhost or 127.0.0.1.\n"

_Answer = Callable[[ServerConnection, Request], Response | None]


class PrivateServer(viser.ViserServer):
    def __init__(self, port: int) -> None:
        # viser has no setting for this. It starts to listen, through `serve`, as it is made.
        with patch("websockets.asyncio.server.serve", _guarded):
            super().__init__(HOST, port, verbose=False)

    def request_share_url(self, verbose: bool = True) -> None:
        """Any client may ask viser for a public tunnel, even with the button hidden."""


def _guarded(*args: Any, process_request: _Answer, **options: Any) -> serve:
    def answer(connection: ServerConnection, request: Request) -> Response | None:
        if _is_own(request):
            return process_request(connection, request)
        return connection.respond(HTTPStatus.FORBIDDEN, _REFUSAL)

    return serve(*args, process_request=answer, **options)


def _is_own(request: Request) -> bool:
    """Another site's script gives its own Origin or, if its name now leads here, its own Host."""
    host = ", ".join(request.headers.get_all("Host")).lower()
    origins = set(request.headers.get_all("Origin"))
    return bool(_LOOPBACK.fullmatch(host)) and origins <= {f"http://{host}", f"https://{host}"}
