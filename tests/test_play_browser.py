"""`gaitway play` in headless Chromium."""

import io
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from gaitway.play.server import HOST, PrivateServer

FIXTURE = Path(__file__).parent / "fixtures" / "format-1"
MARKUP = "<i>&amp;"
PATIENCE = 120_000  # in ms. WebGL runs on the CPU here
# Drawing is most of the cost, so it is switched on only for a screenshot.
DRAW_ON_DEMAND = """
for (const name of ["drawElements", "drawArrays", "clear"]) {
    const draw = WebGL2RenderingContext.prototype[name];
    WebGL2RenderingContext.prototype[name] = function (...args) {
        if (window.isDrawing) draw.apply(this, args);
    };
}"""


@pytest.fixture
def served(tmp_path):
    run = tmp_path / f"run {MARKUP}"
    run.mkdir()
    shutil.copy(FIXTURE / "policy.onnx", run)
    config = (FIXTURE / "config.yaml").read_text()
    (run / "config.yaml").write_text(config.replace("  alive:", f'  "{MARKUP}":'))
    words = [sys.executable, "-m", "gaitway", "play", run, "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as play:
        yield play, play.stdout.readline().split()[1]
        play.kill()


@pytest.fixture
def page():
    chromium = shutil.which("chromium")
    assert chromium, "run: apt-get install chromium"
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        flags = ["--disable-quic", "--enable-unsafe-swiftshader"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page(viewport={"width": 800, "height": 600}, device_scale_factor=0.5)
        page.set_default_timeout(PATIENCE)
        page.add_init_script(DRAW_ON_DEMAND)
        yield page
        browser.close()


def test_a_run_is_steered_paused_shoved_and_reset_in_a_browser(served, page):
    (play, address), asked = served, []
    page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
    page.on("websocket", lambda link: asked.append(link.url.replace("ws:", "http:")))
    page.goto(address)
    episode, velocity = (page.locator(".status tr").nth(row).locator("td").last for row in (0, 1))

    term = page.locator(".rewards tr").first
    expect(term).to_have_text(re.compile(re.escape(MARKUP) + r"\+4\.000"))
    expect(page.get_by_text(f"run {MARKUP}")).to_be_visible()
    assert page.locator(".tabler-icon-share").count() == 0

    page.keyboard.press("Space")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    page.keyboard.press("r")
    expect(episode).to_have_text("0.0 s")
    expect(velocity).to_have_text(re.compile(r"^(.0\.00\s*){3}$"))
    page.get_by_role("button", name="Shove").dispatch_event("click")
    expect(velocity).to_have_text(re.compile("[1-9]"))
    assert np.hypot(*map(float, velocity.inner_text().split()[:2])) == pytest.approx(1, abs=0.01)
    expect(episode).to_have_text("0.0 s")

    for key in "iiol":
        page.keyboard.press(key)
    for index, value in enumerate(["0.5", "-0.125", "-0.25"], 1):
        expect(page.get_by_role("slider").nth(index)).to_have_attribute("aria-valuenow", value)

    page.evaluate("window.isDrawing = true")
    page.keyboard.press("x")
    expect(page.get_by_role("slider").nth(1)).to_have_attribute("aria-valuenow", "0")
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    red, _, blue = np.moveaxis(np.asarray(picture, int)[:, :200], 2, 0)
    assert red[110:150, 80:130].mean() > blue[110:150, 80:130].mean() + 20  # the orange trunk

    assert {url.startswith(address) for url in asked} == {True}
    links = [link for link in psutil.net_connections() if link.pid == play.pid]
    assert {link.laddr.ip for link in links} == {"127.0.0.1"}
    play.send_signal(signal.SIGINT)
    assert (*play.communicate(timeout=60), play.returncode) == ("", "Interrupted.\n", 130)


def test_the_server_opens_no_tunnel(monkeypatch):
    tunnels = []
    monkeypatch.setattr("viser._viser.ViserTunnel", lambda *args: tunnels.append(args))
    server = PrivateServer(0)
    try:
        assert (server.request_share_url(), tunnels) == (None, [])
    finally:
        server.stop()


def test_the_server_answers_only_its_own_page_on_any_forwarded_port():
    def status(host, origin, upgrade=True):
        lines = ["GET / HTTP/1.1", f"Host: {host}", *[f"Origin: {origin}"] * bool(origin)]
        if upgrade:
            lines += ["Upgrade: websocket", "Connection: Upgrade", "Sec-WebSocket-Version: 13"]
            lines += [f"Sec-WebSocket-Key: {'A' * 22}=="]
        with socket.create_connection((HOST, server.get_port()), 60) as link:
            link.sendall("\r\n".join([*lines, "", ""]).encode())
            return int(link.recv(12).split()[1])

    server = PrivateServer(0)
    own = f"{HOST}:{server.get_port()}"
    try:
        for host in own, "localhost:9000", "[::1]:9000":
            assert (status(host, f"http://{host}"), status(host, None, False)) == (101, 200)
        for origin in "https://site.example", "http://127.0.0.1:1", "null":
            assert status(own, origin) == 403
        for host in "site.example:8080", "localhost.site.example":
            assert (status(host, f"http://{host}"), status(host, None, False)) == (403, 403)
    finally:
        server.stop()
