"""`gaitway play` without a browser: the player, what is drawn, videos and bad input."""

import shutil
import socket
import sys
from pathlib import Path

import av
import mujoco
import numpy as np
import pytest
from PIL import Image

from gaitway.errors import InputError
from gaitway.play import open_player
from gaitway.play.scenery import triangles_of
from gaitway.play.shapes import GEOM, shape_of
from gaitway.play.stage import Stage
from gaitway.runs import Run, RunConfig
from gaitway.tasks.registry import BUILT_IN

FIXTURE = Path(__file__).parent / "fixtures" / "format-1"
FORMULAS = {"cartpole-direct", "pendulum-multi-agent"}


def playing(task, overrides=None, **options):
    return open_player(RunConfig.of(task).changed(overrides or {}), **options)


@pytest.fixture
def run(tmp_path):
    """With nothing but the controller and the config."""
    (tmp_path / "run").mkdir()
    for name in "policy.onnx", "config.yaml":
        shutil.copy(FIXTURE / name, tmp_path / "run")
    return Run(tmp_path / "run")


@pytest.mark.parametrize("task", sorted(BUILT_IN.keys() - FORMULAS))
def test_every_scene_is_drawn_where_plain_mujoco_has_it(task):
    with playing(task, random=True) as player:
        stage, model = Stage(player), player.env.scene.model
        player.shove(0.5)
        player.step()
        assert player.env.action.any()
        data, poses = mujoco.MjData(model), stage.poses()
        data.qpos[:] = player.env.scene.read("qpos")[0]
        mujoco.mj_kinematics(model, data)
    assert len(poses) == len(stage.pieces)
    np.testing.assert_allclose(poses[: model.nbody], np.c_[data.xpos, data.xquat], atol=1e-5)
    assert all(stage.pieces[body] for body in model.geom_bodyid[model.geom_type != 0])


def test_steering_reaches_the_controller_and_outlasts_the_time_limit(run):
    config = run.config().changed({"episode_seconds": 0.1, "commands.velocity.seconds": [0.02] * 2})
    with open_player(config, run) as player:
        controller, heard = player._controller, []

        def listen(inputs, state):
            heard.append(inputs["command"][0].tolist())
            return controller(inputs, state)

        listen.initial_state, player._controller = controller.initial_state, listen
        player.velocity[:] = 0.5, -0.25, 1
        for _ in range(8):
            player.step()
        assert heard == [[0.5, -0.25, 1]] * 8
        assert player.seconds == pytest.approx(0.16)
        assert player.limits.tolist() == [[-1, 1], [-0.5, 0.5], [-1, 1]]
        assert player._state.any()
        player.reset()
        assert not player._state.any()


def test_reward_terms_are_those_of_each_step_up_to_an_episodes_last():
    with playing("velocity", {"terminations.low.share": 0.999}) as player:
        while not player.ending:
            player.step()
            assert player.rewards["alive"] == pytest.approx(4 * 0.02)
        assert (player.ending, player.seconds) == ("low", 0)


def test_a_shove_adds_its_speed_and_the_camera_follows():
    with playing("velocity") as player:
        stage = Stage(player)
        player.shove(2.0)
        velocity = player.robot.base_lin_vel_w[0]
        assert (velocity.norm(), velocity[2]) == pytest.approx((2, 0))
        for _ in range(3):
            player.step()
        base = player.robot.base_pos[0, :2].numpy()
        behind = base - stage.target[:2]
        stage.follow(0.02)
        np.testing.assert_allclose(base - stage.target[:2], behind * np.exp(-0.1))


def test_the_dots_of_a_command_lie_on_its_arc():
    with playing("velocity") as player:
        player.velocity[:] = 1, 0, 0.5
        last = Stage(player).poses()[-1]
    np.testing.assert_allclose(last[:2], [2 * np.sin(0.525), 2 - 2 * np.cos(0.525)], atol=1e-6)


def test_a_goal_is_marked():
    with playing("reach") as player:
        stage = Stage(player)
        player.reset()
        np.testing.assert_array_equal(stage.poses()[-1, :3], player.env.commands["goal"].value[0])


def test_a_robot_has_the_meshes_that_training_dropped(go1):
    with playing("velocity", {"robot.file": go1}) as player:
        assert player.env.scene.model.nmesh == 0
        shapes = [shape for piece in Stage(player).pieces[:14] for shape in piece]
    assert [shape.kind for shape in shapes] == [GEOM.mjGEOM_MESH] * 13


def test_triangles_lie_on_mujocos_own_surfaces():
    model = mujoco.MjModel.from_xml_string("""<mujoco>
        <asset><hfield name="f" nrow="2" ncol="3" size="2 1 0.5 1" elevation="0 1 4 3 0 2"/></asset>
        <worldbody><geom type="hfield" hfield="f"/><geom type="box" size="1 2 3"/>
        <geom type="capsule" size="1 2"/><geom type="cylinder" size="1 2"/><geom size="2"/>
        <geom type="ellipsoid" size="1 2 3"/></worldbody></mujoco>""")
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    field, *solids = (triangles_of(shape_of(model, geom, (1, 1, 1, 1))) for geom in range(6))
    for x, y, z in field[0][field[1]].mean(1):
        assert 9 - mujoco.mj_rayHfield(model, data, 0, [x, y, 9], [0, 0, -1]) == pytest.approx(z)
    reach = [[1, 2, 3], [1, 1, 3], [1, 1, 2], [2, 2, 2], [1, 2, 3]]
    np.testing.assert_allclose([vertices.max(0) for vertices, _ in solids], reach, rtol=0.01)


def orange_centre(pixels):
    """Where the trunk is, as shares of the picture's height and width."""
    red, _, blue = np.moveaxis(np.asarray(pixels, int), 2, 0)
    return np.argwhere(red > blue + 80).mean(0) / red.shape


def test_a_gif_shows_the_run_with_no_display(run, command, tmp_path):
    file = tmp_path / "walk.gif"
    done = command("play", run.path, "--video", file, "--seconds", 0.2, "--size", "128x72")
    assert (done.returncode, done.stdout, done.stderr) == (0, f"Wrote {file}\n", "")
    with Image.open(file) as gif:
        assert (gif.n_frames, gif.size, gif.info["duration"]) == (5, (128, 72), 40)
        gif.seek(4)
        np.testing.assert_allclose(orange_centre(gif.convert("RGB")), [0.42, 0.5], atol=0.08)


def test_an_mp4_shows_a_task(command, tmp_path):
    file = tmp_path / "rough.MP4"
    words = "--video", file, "--seconds", 0.12, "--size", "128x72", "--actions", "random"
    assert command("play", "velocity-rough", *words, "objects.terrain.levels=1").returncode == 0
    with av.open(file) as video:
        frames = list(video.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.04, 0.08])
    np.testing.assert_allclose(orange_centre(frames[-1].to_image()), [0.45, 0.5], atol=0.08)


@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
def test_a_video_replaces_only_another_of_its_own_unless_forced(cli, name):
    file, words = Path(name), ("play", "cartpole", "--video", name, "--seconds", 0.04, "--size")
    file.write_bytes(b"mine")
    code, _, error = cli(*words, "32x32")
    assert (code, "add --force" in error, file.read_bytes()) == (2, True, b"mine")
    assert (cli(*words, "32x32", "--force")[0], cli(*words, "48x32")[0]) == (0, 0)
    with av.open(file) as video:
        assert next(video.decode(video=0)).width == 48


def test_a_missing_library_comes_with_its_install_command(cli, monkeypatch):
    monkeypatch.delenv("MUJOCO_GL", raising=False)
    monkeypatch.setitem(sys.modules, "mujoco.osmesa", None)
    code, _, error = cli("play", "cartpole", "--video", "a.gif")
    assert code == 1
    assert error.endswith("sudo apt-get install libosmesa6\n")
    assert list(Path().iterdir()) == []

    monkeypatch.delitem(sys.modules, "gaitway.play.browser", raising=False)
    monkeypatch.setitem(sys.modules, "viser", None)
    assert 'pip install "gaitway[play]"' in cli("play", "cartpole")[2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("cartpole-direct --port 0", "cartpole-direct has no MuJoCo scene"),
        ("gym:CartPole-v1 --port 0", "belongs to another simulator"),
        ("runs/gone", "runs/gone is not a run"),
        ("run --actions random", "--actions: is for a task"),
        ("run --task ant", "A run has its own"),
        ("run observations.policy.joint_vel=null --port 0", "policy.onnx takes"),
        ("cartpole --port 70000", "--port: must be from 0"),
        ("cartpole --seconds 3", "--seconds: has no use without --video"),
        ("cartpole --video a.gif --port 1", "--port: has no use with --video"),
        ("cartpole --video a.avi", "must end in .mp4 or .gif"),
        ("cartpole --video gone/a.gif", "there is no folder gone"),
        ("cartpole --force", "--force: has no use without --video"),
        ("cartpole --video a.gif --seconds nan", "--seconds: must be above 0"),
        ("cartpole --video a.mp4 --size 101x50", "--size: must be two even numbers"),
    ],
)
def test_bad_input_gives_one_message(cli, run, words, message):
    code, out, error = cli("play", *words.split())
    assert (code, out, error.count("\n")) == (2, "", 1)
    assert message in error


def test_a_busy_port_is_refused(cli):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        code, _, error = cli("play", "cartpole", "--port", port)
    assert code == 2
    assert f"port {port}: address already in use" in error


def test_a_runs_own_code_needs_trust_and_a_named_task_does_not(cli, run):
    source = "from gaitway.tasks.cartpole_direct import cartpole_direct as task\n"
    Path("own_play_task.py").write_text(source + "open('ran', 'w').close()\n")
    run.config_file.write_text("format: 1\ntask: own_play_task:task\n")
    assert "--trust" in cli("play", "run", "--port", 0)[2]
    assert not Path("ran").exists()
    for words in ["own_play_task:task"], ["run", "--trust"]:
        assert "has no MuJoCo scene" in cli("play", *words, "--port", 0)[2]


def test_a_run_without_a_controller_says_how_to_get_one(run):
    run.policy_file.unlink()
    with pytest.raises(InputError, match="gaitway export"), open_player(run.config(), run):
        pass
