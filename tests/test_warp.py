"""Physics on MuJoCo Warp. Each test runs on the CPU, and again on a GPU if there is one.

Warp compiles kernels for each shape of model, so the tests share a few.
"""

import logging
import sys
from dataclasses import replace

import pytest
import torch
from replay import Watcher, as_on_a_gpu
from run_helpers import small
from samples import BOX, SLIDER, flat, idle, near, task_on

import gaitway
from gaitway import ContactSensor, InputError, Term, runs, terms
from gaitway.env.tree import leaves
from gaitway.runs.divergences import DivergenceKeeper
from gaitway.sim import Camera
from gaitway.tasks.loading import load_task
from gaitway.tasks.registry import entries

MUJOCO_TASKS = sorted(entries().keys() - {"cartpole-direct", "pendulum-multi-agent"})
WARP = {"physics.engine": "warp"}
FEET = {
    "sensors.feet": {"func": "ContactSensor"},
    "observations.critic.feet": {"func": "contacts", "sensor": "feet"},
    "observations.critic.where": {"func": "body_pos", "bodies": "trunk", "mirror": [1, -1, 1]},
}
# Seen from the origin along +y: a wall at y = 4, and a red box whose front is at y = 2.
ROOM = """
<default><geom contype="0" conaffinity="0"/></default>
<worldbody>
  <camera name="eye" xyaxes="1 0 0 0 0 1" fovy="90"/>
  <geom name="wall" type="box" pos="0 4.5 0" size="9 0.5 9" rgba="0 1 0 1"/>
  <geom name="behind" pos="0 -3 0" size="1" group="3"/>
  <body name="box" pos="0.5 2.25 0.5">
    <joint name="slider" type="slide" axis="1 0 0"/>
    <geom name="box" type="box" size="0.5 0.25 0.5" rgba="1 0 0 1"/>
  </body>
</worldbody>"""


@pytest.fixture
def cpu(monkeypatch):
    """Unoptimised kernels compile several times sooner."""
    monkeypatch.setattr("warp.config.optimization_level", 0)
    return "cpu"


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.getfixturevalue("cpu") if request.param == "cpu" else "cuda"


@pytest.fixture
def box(mjcf, device):
    """Makes envs of a 1 kg box on a floor, with a sensor of its contacts."""
    task = task_on(mjcf(BOX), sensors={"box": Term(ContactSensor, geoms="box")})

    def make(count, **physics):
        overrides = {"physics": {"engine": "warp"} | physics}
        on = "cpu" if physics.get("engine") == "mujoco" else device
        return gaitway.make(task, count, on, overrides=overrides)

    return make


def row(env, index):
    return torch.arange(env.num_envs, device=env.device) == index


def actions(env, count):
    shape = count, env.num_envs, *env.single_action_space.shape
    return torch.rand(shape, generator=torch.Generator().manual_seed(0)) * 0.8 - 0.4


def rest(env, steps):
    return sum(env.step(idle(env))[4]["diverged"].int() for _ in range(steps)).tolist()


def assert_alike(ours, theirs, tolerance):
    """Of two steps. A pixel on an edge may fall to either side of it."""
    for step in ours, theirs:
        assert not step[4]["diverged"].any()
    found, expected = (dict(leaves(dict(enumerate(step[:4])))) for step in (ours, theirs))
    for path, value in expected.items():
        errors = (found[path].cpu().float() - value.cpu().float()).abs()
        if value.dtype == torch.uint8:
            assert (errors > 2).float().mean() < 0.002, path
        else:
            assert (errors <= tolerance * (1 + value.cpu().float().abs())).all(), path


def assert_agrees(task, device, overrides=None, steps=8, tolerance=2e-3):
    overrides = overrides or {}
    plain = gaitway.make(task, 4, overrides=overrides)
    warp = gaitway.make(task, 4, device, overrides=overrides | WARP)
    for action in actions(plain, steps):
        assert_alike(warp.step(action), plain.step(action), tolerance)
    return warp


def test_warp_keeps_the_contract(device):
    # Guarantees 6 to 10 are tested by repeating steps bit for bit.
    overrides = WARP | FEET | {"physics.deterministic": device == "cuda"}
    env = gaitway.make("velocity-robust", 3, device, overrides=overrides)
    assert gaitway.check_env(env, steps=6) == list(range(1, 11))


def test_a_randomised_quadruped_moves_as_in_mujoco_through_resets(device):
    assert_agrees("velocity-robust", device, FEET | {"episode_seconds": 0.14}, steps=16)


@pytest.mark.parametrize("task", ["ant", "ant-direct", "cartpole-camera"])
def test_rk4_wrenches_and_images_are_mujocos(device, task):
    assert_agrees(task, device, steps=5)


def test_operational_space_control_gets_mujocos_inertia_in_each_substep(device):
    pose = Term(terms.OperationalSpaceTerm, relative=True, scale=0.02, pose_dim=6)
    assert_agrees(replace(load_task("reach"), control_dt=0.02, actions={"arm": pose}), device)


@pytest.mark.gpu
@pytest.mark.parametrize("task", MUJOCO_TASKS)
def test_every_task_steps_on_a_gpu_as_in_mujoco_and_is_captured(task):
    # A cube among fingers is chaotic, and the engines place a few of its contacts differently.
    steps, tolerance = (1, 0.05) if task == "reorient-cube" else (6, 0.01)
    env = assert_agrees(task, "cuda", steps=steps, tolerance=tolerance)
    assert rest(env, 40) == [0] * 4
    assert env.is_captured


def test_each_world_has_its_own_mass(mjcf, device):
    policy = {"speed": terms.joint_vel, "imu": Term(terms.sensor_data, sensors="imu")}
    task = task_on(mjcf(SLIDER), observations={"policy": policy})
    env = gaitway.make(task, 3, device, overrides=WARP)
    env.step(idle(env))  # so that the graph of a step is already there
    env.scene.write_parameters(row(env, 1), env.scene.find("body", "cart"), body_mass=4.0)
    obs = env.step(idle(env) + 8)[0]["policy"]
    assert flat(obs[:, 1]) == near([8, 2, 8])
    assert flat(obs[:, 0]) == near([8 * env.step_dt, 2 * env.step_dt, 8 * env.step_dt])
    assert flat(env.reset(env_ids=[0])[0]["policy"][:, 1]) == near([0, 2, 8])


def test_a_heavier_box_presses_harder_and_sinks_as_in_mujoco(box):
    """A contact's stiffness follows from a constant that is derived from the masses."""
    heights = []
    for env in box(2, engine="mujoco"), box(2):
        ids = env.scene.find("body", "box")
        env.scene.write_parameters(row(env, 1), ids, body_mass=9.999, body_inertia=0.0667)
        rest(env, 25)
        assert flat(env.sensor("box").force[:, 0, 2]) == near([9.81, 98.1], 0.02)
        heights.append(flat(env.robot.base_pos[:, 2]))
    assert heights[1] == near(heights[0], 2e-6)


def test_a_tilted_box_on_another_is_pushed_as_in_mujoco(mjcf, device):
    table = 'type="box" size="0.2 0.2 0.1" pos="0 0 -0.1"'
    task, speeds = task_on(mjcf(BOX.replace('type="plane" size="0 0 1"', table))), []
    for env in gaitway.make(task, 1), gaitway.make(task, 1, device, overrides=WARP):
        pose = env.tensor([0.02, 0.01, 0.105, 0.99935, 0.02, 0.03, 0])  # one corner is 5 mm deep
        env.scene.write("qpos", slice(0, 7), env.all_rows, pose)
        rest(env, 1)
        speeds.append(flat(env.scene.read("qvel")))
    assert speeds[1] == near(speeds[0], 1e-4)


def test_friction_differs_by_world_and_outranks_the_floors(box):
    env = box(2)
    friction = env.tensor([[[0.1, 0, 0]], [[0.4, 0, 0]]])
    ids = env.scene.find("geom", "box")
    env.scene.write_parameters(env.all_rows, ids, geom_friction=friction, geom_priority=1)
    env.scene.write("qvel", slice(0, 1), env.all_rows, 2.0)
    rest(env, 15)
    slowed = [2 - mu * 9.81 * 15 * env.step_dt for mu in (0.1, 0.4)]
    assert flat(env.scene.read("qvel")[:, 0]) == near(slowed, 0.08)


def test_a_landing_shows_in_its_own_substep_and_not_after_a_reset(box):
    env = box(2)
    # Semi-implicit Euler has dropped g dt² n(n + 1) / 2 after n substeps: 0.25 mm, then 0.74 mm.
    env.scene.write("qpos", slice(2, 3), env.all_rows, 0.1005)
    rest(env, 1)
    forces = env.sensor("box").force_history[:, :, 0, 2]
    assert (forces > 0).tolist() == [[False, False, True, True]] * 2
    env.reset(env_ids=[0])
    assert forces.any(1).tolist() == [False, True]


def test_rays_and_a_camera_see_each_worlds_own_state(mjcf, device):
    eye = Term(Camera, camera="eye", width=4, height=4)
    env = gaitway.make(task_on(mjcf(ROOM), sensors={"eye": eye}), 2, device, overrides=WARP)
    env.robot.write_joints(row(env, 1), pos=-1.0)
    camera, cast = env.sensor("eye"), env.scene.backend.ray
    assert flat(camera.depth[:, 1]) == near([4, 4, 2, 4, 4, 2, 4, 4])
    assert camera.rgb[:, 1].argmax(2).tolist() == [[1, 1, 0, 1], [1, 0, 1, 1]]

    start, ways = env.tensor([0.5, 0, 0.5]), env.tensor([[0, 2, 0], [-0.5, -3, -0.5], [0, 0, 1]])
    wall, behind, box = (env.scene.model.geom(name).id for name in ("wall", "behind", "box"))
    distance, geom, normal = cast(start, ways)
    assert geom.tolist() == [[box, behind, -1], [wall, behind, -1]]
    assert flat(distance[0]) == near([1, 1 - 9.5**-0.5, -1])
    assert flat(normal[:, 0]) == near([0, -1, 0] * 2)
    body = env.scene.find("body", "box")[0]
    assert cast(start, ways, row(env, 0), [0], body)[1].tolist() == [[wall, -1, -1]]

    # Turned a quarter about z, the wall's long side reaches 9 m from its centre along y.
    place, turn = env.tensor([0.5, 12, 0]), env.tensor([0.5**0.5, 0, 0, 0.5**0.5])
    env.scene.write_parameters(row(env, 1), [wall], geom_pos=place, geom_quat=turn)
    assert flat(cast(start, ways, exclude=body)[0][:, 0]) == near([2, 1.5])


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("qvel", torch.nan),
        ("qpos", torch.inf),
        ("qvel", 1e9),
        ("qfrc_applied", 1e30),
        ("qacc_warmstart", torch.nan),
    ],
)
def test_a_diverged_world_ends_alone_and_is_sound_afterwards(box, field, value):
    env, twin = box(3), box(3)
    rest(env, 2), rest(twin, 2)
    env.scene.write(field, slice(0, 1), row(env, 1), value)
    obs, _, terminated, _, extras = env.step(idle(env))
    assert terminated.tolist() == extras["diverged"].tolist() == [False, True, False]
    assert obs["policy"].isfinite().all()
    rest(twin, 1)
    twin.reset(env_ids=[1])
    assert rest(env, 3) == rest(twin, 3) == [0, 0, 0]
    assert flat(env.scene.read("qpos")) == near(flat(twin.scene.read("qpos")), 1e-6)


@pytest.mark.parametrize(
    ("setting", "size", "ended"),
    [("constraint_buffer", 8, [1, 0]), ("contact_buffer", 1, [1, 1])],  # contacts share one buffer
)
def test_a_buffer_that_overflows_ends_its_worlds_and_grows(box, caplog, setting, size, ended):
    env = box(2, **{setting: size})
    env.scene.write("qpos", slice(2, 3), row(env, 1), 0.2)  # in the air
    with caplog.at_level(logging.WARNING, "gaitway"):
        assert rest(env, 1) == ended
        rest(env, 3)  # a GPU is not asked at every step
    assert "ran out of room" in caplog.text
    assert rest(env, 40) == [0, 0]
    assert flat(env.sensor("box").force[:, 0, 2]) == near([9.81] * 2, 0.02)


def test_an_overflow_that_ends_every_world_does_not_stop_a_run(box, tmp_path):
    env = box(8, contact_buffer=1)
    keeper = DivergenceKeeper(runs.Run(tmp_path), small("cartpole"), env)
    assert rest(env, 1) == [1] * 8
    keeper.review(1, env.statistics.pop())
    assert rest(env, 2) == [0] * 8
    env.scene.write("qvel", slice(0, 1), env.all_rows, torch.nan)
    rest(env, 1)
    with pytest.raises(gaitway.errors.GaitwayError, match="most worlds diverge"):
        keeper.review(2, env.statistics.pop())


def test_a_buffer_that_is_nearly_full_grows_before_any_world_is_lost(box, caplog):
    env = box(2, constraint_buffer=16)  # four corners have four rows each
    rest(env, 1)
    assert any(env.scene.review() for _ in range(4))
    assert rest(env, 3) == [0, 0]
    assert not env.scene.review()
    assert "ran out of room" not in caplog.text


def test_saved_state_moves_between_the_engines(device):
    plain = gaitway.make("velocity-robust", 4, overrides=FEET)
    warp = gaitway.make("velocity-robust", 4, device, seed=1, overrides=FEET | WARP)
    for source, target in (plain, warp), (warp, plain):
        for action in actions(source, 4):
            source.step(action)
        target.load_state_dict(source.state_dict())
        for action in actions(source, 3):
            assert_alike(target.step(action), source.step(action), 2e-3)


def test_a_run_changes_engine_and_is_exported_and_judged_without_warp(
    tmp_path, device, monkeypatch
):
    run = runs.train(small("cartpole", sim_device=device, **WARP), tmp_path)
    config = run.config_file.read_text()

    def engine_after(iterations, engine, on):
        run.config_file.write_text(config.replace("engine: warp", f"engine: {engine}"))
        runs.resume(run, iterations, sim_device=on, rl_device=on)
        checkpoint = run.load_checkpoint()
        assert checkpoint["learner"]["iteration"] == iterations
        return next(x.dtype for path, x in leaves(checkpoint) if path.endswith("physics.state"))

    assert engine_after(3, "mujoco", "cpu") == torch.float64
    assert engine_after(4, "warp", device) == torch.float32
    monkeypatch.setitem(sys.modules, "gaitway.sim.warp", None)
    runs.export(run)
    assert runs.evaluate(run)["length"] > 1


def test_a_captured_step_never_waits_and_gives_what_an_eager_one_does(cpu, monkeypatch):
    from gaitway.sim.warp_jobs import Jobs

    def run(jobs, name, job, launch=Jobs.run):
        if Watcher.tape:
            Watcher.tape.calls.append((lambda: launch(jobs, name, job), (), {}, []))
        else:
            launch(jobs, name, job)

    def play(use_graph):
        env = gaitway.make("velocity-robust", 3, overrides=WARP | FEET | {"episode_seconds": 0.1})
        env.use_graph, seen = use_graph, []
        for index, action in enumerate(actions(env, 16)):
            if index == 7:  # this moves memory
                env.scene.write_parameters(env.all_rows, [6], dof_armature=0.1)
            seen += [env.step(action)[0]["critic"], env.scene.site_pos(".*_tip_")]
        return seen, env.is_captured

    with monkeypatch.context() as patch, as_on_a_gpu():
        patch.setattr(Jobs, "run", run)
        patch.setattr(Jobs, "is_torch_capturing", property(lambda _: Watcher.tape is not None))
        (eager, _), (replayed, is_captured) = play(False), play(True)
    assert is_captured
    assert all(map(torch.equal, eager, replayed))


def test_what_warp_cannot_do_is_named(mjcf, device):
    task = task_on(mjcf(SLIDER))
    noslip = {"physics": {"engine": "warp", "integrator": "discrete", "noslip_iterations": 3}}
    with pytest.raises(InputError, match="Warp cannot simulate this model: noslip"):
        gaitway.make(task, 1, device, overrides=noslip)
    env = gaitway.make(task, 1, device, overrides=WARP)
    with pytest.raises(InputError, match="Warp cannot vary geom_condim by env"):
        env.scene.write_parameters(env.all_rows, [0], geom_condim=1)
    with pytest.raises(InputError, match="Warp does not compute bvh_active"):
        env.scene.output("bvh_active", 1)


def test_warp_is_started_and_finds_its_device_before_it_is_given_a_stream(monkeypatch):
    from gaitway.sim.warp_jobs import Jobs

    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: pytest.fail("too soon"))
    with pytest.raises(ValueError, match="cuda:99"), Jobs(torch.device("cuda:99")).scope():
        pass


def test_without_the_extra_the_error_gives_the_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "gaitway.sim.warp", raising=False)
    monkeypatch.setitem(sys.modules, "mujoco_warp", None)
    with pytest.raises(InputError, match=r'Run: pip install "gaitway\[warp\]"'):
        gaitway.make("cartpole", overrides=WARP)


@pytest.mark.gpu
def test_plain_mujoco_says_that_it_needs_the_cpu():
    with pytest.raises(InputError, match=r"physics\.engine: mujoco runs on the CPU"):
        gaitway.make("cartpole", device="cuda", overrides={"physics.engine": "mujoco"})
