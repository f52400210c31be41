"""The camera, against geometry worked by hand, and its images in observation groups."""

import math

import mujoco
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import flat, near
from torch import nn

import gaitway
from gaitway import InputError, terms
from gaitway.config import Term
from gaitway.managers import Observation, Task, sensed
from gaitway.rl import Policy
from gaitway.rl.frame import Frame
from gaitway.runs.exporting import readings_of
from gaitway.sim import Camera, Robot
from gaitway.sim.outline import Outline

# Seen from the origin along +y: a wall at y = 4, and a box whose front is at y = 2, from x = 0 to 1
# and z = 0 to 1 when the slider is at 0. The turret turns about z.
ROOM = """
<asset><material name="paint" rgba="0 0.8 0 1"/></asset>
<default><geom contype="0" conaffinity="0"/></default>
<worldbody>
  <camera name="eye" xyaxes="1 0 0 0 0 1" fovy="90"/>
  <camera name="flat" projection="orthographic"/>
  <camera name="follow" pos="0.5 0 0.5" mode="targetbody" target="box"/>
  <geom name="wall" type="box" pos="0 4.5 0" size="9 0.5 9" material="paint"/>
  <geom name="hidden" pos="0 -3 0" size="1" group="3"/>
  <body name="box" pos="0.5 2.25 0.5">
    <joint name="slider" type="slide" axis="1 0 0"/>
    <geom type="box" size="0.5 0.25 0.5" material="paint" rgba="1 0 0 1"/>
  </body>
  <body name="turret" pos="0 0 -5"><joint name="turn" axis="0 0 1"/><geom size="0.1"/></body>
</worldbody>"""
EYE = {"camera": "eye", "width": 4, "height": 4}
AHEAD = {"pos": (0, 0, 0), "look_at": (0, 1, 0)}
ONE_PIXEL = {"width": 1, "height": 1}


def room(file, camera, policy=None, rows=2, **more):
    task = Task(
        robot=Term(Robot, file=file),
        sensors={"camera": Term(Camera, **camera)},
        actions={"push": Term(terms.QfTerm, joints="slider")},
        observations={"policy": policy or {"rgb": terms.camera_rgb}},
        **more,
    )
    return gaitway.make(task, rows, overrides={"physics.threads": 1})


@pytest.fixture
def file(mjcf):
    return mjcf(ROOM)


def place(env, joint, *values):
    env.robot.write_joints(env.all_rows, joint, pos=torch.tensor(values)[:, None])
    return env.sensor("camera")


SHAPES = """
<asset><mesh name="wedge" vertex="0 0 0  1 0 0  0 0.4 0  0 0 0.7"/></asset>
<default><geom contype="0" conaffinity="0"/></default>
<worldbody>
  <geom type="capsule" fromto="0.3 -4 -0.2 0.3 4 -0.2" size="0.05"/>
  <geom type="mesh" mesh="wedge" pos="-2 1 0" euler="20 30 40"/>
  <body pos="0 2 0"><joint name="slider" type="slide" axis="1 0 0"/>
    <geom name="box" type="box" size="0.5 0.1 0.3" euler="10 50 20"/>
    <geom type="cylinder" size="0.2 0.4" pos="0 -4 0.5" euler="70 0 20"/></body>
  <body name="turret"><joint name="turn"/><geom size="0.1" pos="0 0 -1"/></body>
</worldbody>"""


@pytest.mark.parametrize("growth", [1, 3])
def test_skipping_empty_pixels_changes_no_image(mjcf, monkeypatch, growth):
    def images():
        view = AHEAD | {"body": "turret", "fov": 80, "width": 24, "height": 16}
        env = room(mjcf(SHAPES), view, rows=16)
        if growth > 1:
            size = torch.tensor([0.5, 0.1, 0.3]) * growth
            env.scene.write_parameters(env.all_rows, env.scene.find("geom", "box"), geom_size=size)
        place(env, "slider", *np.linspace(-1, 2, 16))
        seen = place(env, "turn", *np.linspace(0, 6, 16))
        return seen.rgb, seen.depth

    skipping = images()
    monkeypatch.setattr(Outline, "holds", False)
    assert all(map(torch.equal, skipping, images()))
    assert 0.02 < (skipping[1] < 10).float().mean() < 0.5


@pytest.mark.parametrize("camera", [EYE, AHEAD | {"fov": 90, "width": 4, "height": 4}])
def test_depth_is_along_the_axis_and_colour_falls_off_with_the_cosine(file, camera):
    # The pixels' centres look along x and z of ±0.25 and ±0.75 for each metre ahead.
    seen = place(room(file, camera), "slider", 0.0, -2.0)
    first, second = torch.full((2, 4, 4), 4.0)
    first[1, 2] = second[1, 0] = 2
    assert flat(seen.depth) == near(flat(first) + flat(second))
    assert (seen.rgb.dtype, seen.rgb.shape) == (torch.uint8, (2, 4, 4, 3))
    # 255 x (0.3 + 0.7 / sqrt(1.125)), and 0.8 x 255 x (0.3 + 0.7 / sqrt(2.125))
    assert seen.rgb[0, 1, 2].tolist() == [245, 0, 0]
    assert seen.rgb[0, 3, 0].tolist() == [0, 159, 0]


def test_a_wider_image_sees_more_with_the_same_square_pixels(file):
    narrow, wide = (room(file, EYE | {"width": width}).sensor("camera") for width in (4, 8))
    assert torch.equal(wide.rgb[:, :, 2:6], narrow.rgb)


def test_what_is_too_far_or_in_another_group_is_background(file):
    seen = room(file, EYE | {"far": 3, "background": (0, 0.2, 1)}).sensor("camera")
    assert (seen.depth[0, 0, 0].item(), seen.rgb[0, 0, 0].tolist()) == (3, [0, 51, 255])
    behind = ONE_PIXEL | AHEAD | {"look_at": (0, -1, 0)}
    for groups, depth in ((0, 1, 2), 10), ((3,), 2):
        assert flat(room(file, behind | {"groups": groups}).sensor("camera").depth) == [depth] * 2


def test_a_camera_rides_on_its_body_and_may_see_out_of_it(file):
    riding = ONE_PIXEL | AHEAD | {"body": "turret"}
    assert flat(room(file, riding).sensor("camera").depth) == near([0.1, 0.1])
    seen = place(room(file, riding | {"hide_body": True}), "turn", 0.0, math.pi / 3)
    assert flat(seen.depth) == near([4, 8], 1e-4)
    assert seen.rgb[:, 0, 0, 1].tolist() == [204, 133]  # 204 x (0.3 + 0.7 / 2)


def test_a_camera_of_the_file_follows_its_target(file):
    seen = place(room(file, ONE_PIXEL | {"camera": "follow"}), "slider", 0.0, 3.0)
    assert flat(seen.depth) == near([2, 3.75 * 2 / 2.25])


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    file = tmp_path_factory.mktemp("ball") / "ball.xml"
    body = '<body><joint name="slider" type="slide"/><geom size="0.5"/></body>'
    file.write_text(f"<mujoco><worldbody>{body}</worldbody></mujoco>")
    return file


@settings(max_examples=20)
@given(st.tuples(st.floats(1, 3), st.floats(-3, 3), st.floats(-3, 3)), st.floats(10, 120))
def test_a_ball_looks_the_same_from_every_side(ball, pos, fov):
    camera = {"pos": pos, "look_at": (0, 0, 0), "fov": fov, "width": 7, "height": 5}
    distance, pitch = math.hypot(*pos), 2 * math.tan(math.radians(fov / 2)) / 5
    spread = 1 + pitch**2 * (np.arange(-3, 4) ** 2 + np.arange(-2, 3)[:, None] ** 2)
    root = distance**2 - spread * (distance**2 - 0.25)
    expected = np.where(root > 0, (distance - np.sqrt(abs(root))) / spread, 10)
    clear = abs(root) > 1e-3
    found = room(ball, camera, rows=1).sensor("camera").depth[0, :, :, 0].numpy()
    assert found[clear].tolist() == near(expected[clear].tolist(), 1e-3)


@pytest.mark.parametrize("task", ["cartpole-camera", "cartpole-camera-direct"])
def test_a_row_is_rendered_once_for_each_state(task, monkeypatch):
    env, rendered = gaitway.make(task, 4), []
    cast = env.scene.backend.ray
    monkeypatch.setattr(
        env.scene.backend, "ray", lambda *args: rendered.append(flat(args[2])) or cast(*args)
    )
    env.episode_length_buf[2] = env.max_episode_length - 1
    env.step(torch.zeros(4, 1))
    env.get_observations()
    assert flat(env.scene.sensors["camera"].depth)
    assert rendered == [[1, 1, 1, 1], [0, 0, 1, 0]]


def test_many_rows_are_rendered_in_parts(file, monkeypatch):
    positions = 0.0, -2.0, -1.0
    whole = place(room(file, EYE, rows=3), "slider", *positions).rgb
    monkeypatch.setattr("gaitway.sim.camera._RAYS_AT_ONCE", 32)
    assert torch.equal(place(room(file, EYE, rows=3), "slider", *positions).rgb, whole)


def test_a_simplified_robot_is_refused_and_a_whole_one_is_seen(go1):
    above = {
        "width": 3,
        "height": 1,
        "fov": 8,
        "body": "trunk",
        "pos": (0, 0, 1),
        "look_at": (0, 0, 0),
        "up": (1, 0, 0),
    }
    overrides = {"robot.file": go1, "sensors.top": Term(Camera, **above)}
    for task, given_ in ("velocity", overrides), ("reach", {"sensors.top": Term(Camera, **AHEAD)}):
        with pytest.raises(InputError, match=r"sensors\.top: .* Set robot\.simplify=false"):
            gaitway.make(task, overrides=given_)
    env = gaitway.make("velocity", overrides=overrides | {"robot.simplify": False})
    data = mujoco.MjData(env.scene.model)
    data.qpos[:] = env.scene.read("qpos")[0]
    mujoco.mj_forward(env.scene.model, data)
    trunk, groups = data.body("trunk"), np.array([1, 1, 1, 0, 0, 0], np.uint8)
    _, left, up = trunk.xmat.reshape(3, 3).T
    expected = []
    for angle in np.arctan(2 * np.tan(np.radians(4)) * np.array([1, 0, -1])):
        ray = left * np.sin(angle) - up * np.cos(angle)
        distance = mujoco.mj_ray(env.scene.model, data, trunk.xpos + up, ray, groups, 1, -1, None)
        expected.append(distance * np.cos(angle))
    assert flat(env.sensor("top").depth) == near(expected, 1e-4)
    assert expected[1] == near(0.95, 0.02)


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        ({}, "give a camera of the robot's file, or a pos and a look_at"),
        ({"camera": "eyes"}, r'sensors\.camera\.camera: .* Did you mean "eye"'),
        ({"camera": "flat"}, "not a centred pinhole"),
        (EYE | AHEAD, "has its place in the file"),
        (AHEAD | {"body": "turet"}, 'body: .* Did you mean "turret"'),
        (AHEAD | {"look_at": (0, 0, 0)}, "look_at: is where the camera is"),
        (AHEAD | {"look_at": (0, 0, -1)}, "up: .* along the line of sight"),
        (AHEAD | {"pos": (math.inf, 0, 0)}, "pos: each part"),
        (EYE | {"width": 10**9}, "width: must be from 1 to 4096"),
        (EYE | {"height": 0}, "height: must be"),
        (
            EYE | {"width": 4096, "height": 4096},
            r"sensors\.camera: 4096 x 4096 pixels in each",
        ),
        (EYE | {"fov": 180}, "fov: must be"),
        (EYE | {"far": math.inf}, "far: must be"),
        (EYE | {"groups": (6,)}, "groups: must be"),
        (EYE | {"background": (255, 0, 0)}, "background: each part"),
    ],
)
def test_a_bad_camera_is_refused(file, camera, message):
    with pytest.raises(InputError, match=message):
        room(file, camera, rows=99)


@sensed(image=True)
def age(env):
    """Two channels: the episode's age and that plus 100, each plus 10 for each column."""
    plane = env.episode_length_buf.view(-1, 1, 1, 1) + 10 * torch.arange(3).view(3, 1)
    return (plane + torch.tensor([0, 100])).expand(-1, 2, -1, -1).byte()


def test_frames_go_into_the_channels_oldest_first_and_a_reset_forgets_them(file):
    env = room(file, EYE, {"age": Observation(age, history=3, delay=1)}, episode_seconds=0.08)
    steps = [env.step(torch.zeros(2, 1)) for _ in range(4)]
    assert [obs["policy"][1, 1, 2].tolist() for obs, *_ in steps] == [
        [20, 120, 20, 120, 20, 120],
        [20, 120, 20, 120, 21, 121],
        [20, 120, 21, 121, 22, 122],
        [20, 120, 20, 120, 20, 120],
    ]
    assert steps[3][4]["final_obs"]["policy"][0, 0, 0].tolist() == [1, 101, 2, 102, 3, 103]


def test_noise_leaves_bytes_as_bytes_and_does_not_wrap_around(file):
    image = room(file, EYE, {"age": Observation(age, noise=5)}, 500).get_observations()["policy"]
    assert image.dtype == torch.uint8
    assert [image[:, 0, 0, channel].aminmax() for channel in (0, 1)] == [(0, 5), (95, 105)]


MIXED = {
    "joint_pos": Observation(terms.joint_pos, history=2),
    "rgb": Observation(terms.camera_rgb, history=3, delay=1, noise_std=3, bias=4),
    "depth": Observation(terms.camera_depth, history=2, noise=0.01, clip=(0, 6.5), scale=0.1),
    "last_action": terms.last_action,
}


def test_images_beside_vectors_make_a_dict():
    env = gaitway.make("cartpole-camera", 2, overrides={"observations.policy": MIXED})
    group = env.get_observations()["policy"]
    assert {name: (*x.shape, x.dtype) for name, x in group.items()} == {
        "rgb": (2, 16, 64, 9, torch.uint8),
        "depth": (2, 16, 64, 2, torch.float32),
        "vector": (2, 5, torch.float32),
    }
    assert group["depth"].max().item() == near(0.65)


@pytest.mark.parametrize(
    ("task", "overrides"),
    [
        ("cartpole-camera", {}),
        ("cartpole-camera", {"observations.policy": MIXED}),
        ("cartpole-camera-direct", {}),
    ],
)
def test_the_contract_holds(task, overrides):
    if overrides:
        riding = {"body": "pole", "pos": (0, -2, 0.5), "look_at": (0, 0, 0.5)}
        overrides = overrides | {f"sensors.camera.{key}": x for key, x in riding.items()}
    assert gaitway.check_env(gaitway.make(task, 3, overrides=overrides)) == list(range(1, 11))


@pytest.mark.parametrize("task", ["cartpole-camera", "cartpole-camera-direct"])
def test_a_final_image_is_what_a_twin_that_goes_on_sees(task):
    short, long = (gaitway.make(task, 3, overrides={"episode_seconds": s}) for s in (0.12, 10))
    for _ in range(3):
        (obs, _, _, truncated, extras), (twin, *_) = (
            e.step(torch.ones(3, 1) / 2) for e in (short, long)
        )
    assert truncated.all()
    assert torch.equal(extras["final_obs"]["policy"], twin["policy"])
    assert not torch.equal(twin["policy"][..., :3], twin["policy"][..., -3:])
    assert torch.equal(obs["policy"][..., :3], obs["policy"][..., -3:])


def test_the_direct_task_is_the_declared_one():
    declared, direct = (gaitway.make(f"cartpole-camera{end}", 3) for end in ("", "-direct"))
    for env in declared, direct:
        env.robot.write_joints(env.all_rows, pos=torch.tensor([1.0, 0.1]), vel=0.1)
    for push in 0.3, -0.5, 0.1:
        first, second = (env.step(torch.full((3, 1), push)) for env in (declared, direct))
    assert torch.equal(first[0]["policy"], second[0]["policy"])
    assert flat(first[1]) == near(flat(second[1]))


def test_a_row_whose_pose_is_not_finite_ends_alone(file):
    env = room(file, AHEAD | {"body": "box"}, {"depth": terms.camera_depth})
    assert place(env, "slider", math.nan, 0.0).depth.isfinite().all()
    assert env.step(torch.zeros(2, 1))[2].tolist() == [True, False]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"rgb": Observation(terms.camera_rgb, scale=2)}, r"policy\.rgb\.scale: an image of bytes"),
        ({"rgb": Observation(terms.camera_rgb, history=0)}, r"policy\.rgb\.history: must be"),
        ({"rgb": Observation(terms.camera_rgb, history=1000)}, r"rgb\.history: .* fit in 4 GiB"),
        ({"rgb": Observation(terms.camera_rgb, sensor="cam")}, 'no sensor "cam"'),
        ({"vector": terms.camera_rgb}, r"policy\.vector: .* under this name"),
        ({"x": sensed(image=True)(lambda env: env.action)}, r"x: must give shape \(num_envs, h"),
    ],
)
def test_a_bad_image_term_is_refused(file, policy, message):
    with pytest.raises(InputError, match=message):
        room(file, EYE | {"width": 256, "height": 256}, policy, rows=22)


def test_the_exported_controller_takes_one_raw_frame_and_stacks_them_itself(exported):
    overrides = {"observations.policy": MIXED, "sensors.camera.width": 24}
    env = gaitway.make("cartpole-camera", 3, overrides=overrides)
    frame = Frame.of(env, False)
    torch.manual_seed(0)
    policy = Policy(frame, nn.Linear(frame.policy.width, 1))  # so that every pixel counts
    controller = exported(env, policy)
    assert controller.input_shapes == {"joint_pos": [2], "rgb": [16, 24, 3], "depth": [16, 24, 1]}
    assert controller.metadata["inputs"]["depth"] == {"unit": "m", "frame": "camera"}
    obs, state = env.get_observations(), controller.initial_state(3)
    for _ in range(6):
        outputs = controller(readings_of(env), state)
        assert flat(outputs["action"]) == near(flat(policy(obs["policy"])))
        obs, _, terminated, _, _ = env.step(torch.tensor(outputs["action"]))
        state = outputs["next_state"] * ~terminated.numpy()[:, None]
