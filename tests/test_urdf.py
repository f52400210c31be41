"""Robot files as their makers wrote them: meshes, structure, mimic joints, inertias, mistakes."""

import itertools
import shlex
import time

import mujoco
import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from samples import env_on, flat, idle, near, rows, sliders

import gaitway
from gaitway import ContactSensor, InputError, Robot, Term, terms
from gaitway.managers import Events
from gaitway.sim import Quadruped
from gaitway.sim.anatomy import outline
from gaitway.sim.files import read_robot

BALL = '<sphere radius="0.02"/>'
LIMIT = '<limit lower="-1" upper="1" effort="7" velocity="10"/>'
CUBE = trimesh.creation.box([0.1] * 3)


def inertial(mass=1, moments=(0.01, 0.01, 0.01), origin=""):
    x, y, z = moments
    return (
        f'<inertial>{origin}<mass value="{mass}"/>'
        f'<inertia ixx="{x}" iyy="{y}" izz="{z}" ixy="0" ixz="0" iyz="0"/></inertial>'
    )


def shape(geometry=BALL, role="collision", xyz="0 0 0"):
    return f'<{role}><origin xyz="{xyz}"/><geometry>{geometry}</geometry></{role}>'


def link(name, inside=None):
    return f'<link name="{name}">{inertial() if inside is None else inside}</link>\n'


def joint(parent, child, kind="revolute", inside=LIMIT, xyz="0 0 0", rpy="0 0 0", name=None):
    return (
        f'<joint name="{name or child}" type="{kind}"><origin xyz="{xyz}" rpy="{rpy}"/>'
        f'<parent link="{parent}"/><child link="{child}"/>{inside}</joint>\n'
    )


def mesh(address, scale="1 1 1", **where):
    return shape(f'<mesh filename="{address}" scale="{scale}"/>', **where)


def collada(unit=1.0, transform="", side=0.1):
    """A cube from the origin to `side`, in a node within a node, with a broken material."""
    corners = " ".join(str(x) for corner in itertools.product((0, side), repeat=3) for x in corner)
    return f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit meter="{unit}"/><up_axis>Y_UP</up_axis></asset>
<library_geometries><geometry id="g"><mesh>
  <source id="p"><float_array id="a" count="24">{corners}</float_array><technique_common>
    <accessor source="#a" count="8" stride="3">
      <param name="X" type="float"/><param name="Y" type="float"/><param name="Z" type="float"/>
    </accessor></technique_common></source>
  <vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
  <polylist count="6"><input semantic="VERTEX" source="#v" offset="0"/><vcount>4 4 4 4 4 4</vcount>
    <p>0 1 3 2 4 6 7 5 0 4 5 1 2 3 7 6 0 2 6 4 1 5 7 3</p></polylist>
</mesh></geometry></library_geometries>
<library_visual_scenes><visual_scene id="s">
  <node id="outer">{transform}<node id="inner"><instance_geometry url="#g">
    <bind_material><technique_common><instance_material symbol="m" target="#gone"/>
    </technique_common></bind_material>
  </instance_geometry></node></node>
</visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#s"/></scene></COLLADA>"""


PENDULUM = link("base") + link("arm") + joint("base", "arm")


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def urdf(write):
    """Writes the inside of a <robot> element to a file, from line 2."""
    return lambda body, name="robot.urdf": write(name, f'<robot name="r">\n{body}</robot>')


def at_zero(model):
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return data


def bounds(robot, geom="base"):
    points, _ = outline(at_zero(robot.model), robot.model.geom(geom).id)
    return [*points.min(0), *points.max(0)]


def test_a_package_with_a_space_loads_from_anywhere_and_its_cube_is_a_tenth_of_a_metre(
    urdf, write, tmp_path, monkeypatch
):
    write("my robot/meshes/cube.dae", collada())
    file = urdf(link("base", mesh("package://my robot/meshes/cube.dae")), "my robot/urdf/r.urdf")
    before = sorted(tmp_path.rglob("*"))
    for folder, path in (tmp_path.parent, file), (file.parent, file.relative_to(file.parent)):
        monkeypatch.chdir(folder)
        assert bounds(Robot(file=path)) == near([0, 0, 0, 0.1, 0.1, 0.1])
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("address", "folder", "manifest", "variable"),
    [
        ("package://pkg/m/c.stl", "ws/src/own", True, None),
        ("package://pkg/m/c.stl", "ws/src/pkg", False, None),
        ("package://pkg/m/c.stl", "ws/src/pkg-main", True, None),
        ("package://pkg/m/c.stl", "far/src/group/renamed", True, "ROS_PACKAGE_PATH"),
        ("package://pkg/m/c.stl", "far/share/pkg", False, "AMENT_PREFIX_PATH"),
        ("package:///pkg/m/c.stl", "ws/src/pkg", False, None),
        ("package://my%20pkg/m/c.stl", "ws/src/my pkg", False, None),
        ("file://$(find pkg)/m/c.stl", "ws/src/pkg", False, None),
        ("file://{}/far away/m/c.stl", "far away", False, None),
        ("../m/c.stl", "ws/src/own", False, None),
        ("m/c.stl", "ws/src/own", False, None),
        ("..\\m\\C.STL", "ws/src/own", False, None),
    ],
)
def test_a_mesh_is_found(urdf, write, tmp_path, monkeypatch, address, folder, manifest, variable):
    write(f"{folder}/m/c.stl", CUBE.export(file_type="stl"))
    if manifest:
        write(f"{folder}/package.xml", "<package><name> pkg </name></package>")
    if variable:
        monkeypatch.setenv(variable, f"{tmp_path / 'none'}:{tmp_path / 'far'}")
    body = link("base", inertial() + mesh(address.format(tmp_path)))
    robot = Robot(file=urdf(body, "ws/src/own/urdf/r.urdf"))
    assert (bounds(robot), robot.notes) == (near([-0.05] * 3 + [0.05] * 3), [])


def test_a_package_that_goes_by_no_name_is_a_guess_and_is_noted(urdf, write):
    write("download/m/c.stl", CUBE.export(file_type="stl"))
    file = urdf(link("base", inertial() + mesh("package://pkg/m/c.stl")), "download/urdf/r.urdf")
    (note,) = Robot(file=file).notes
    assert f"pkg were taken from {file.parents[1]}" in note


@pytest.mark.parametrize(
    ("content", "scale", "box"),
    [
        (collada(0.001, side=100), "1 1 1", [0, 0, 0, 0.1, 0.1, 0.1]),
        (collada(0.01, "<translate>20 0 0</translate>", 10), "1 1 1", [0.2, 0, 0, 0.3, 0.1, 0.1]),
        (collada(1, "<scale>0.05 0.1 0.2</scale>", 1), "1 1 1", [0, 0, 0, 0.05, 0.1, 0.2]),
        (collada(1, "<rotate>0 0 1 90</rotate>"), "2 1 1", [-0.2, 0, 0, 0, 0.1, 0.1]),
        (collada(), "1 -2 3", [0, -0.2, 0, 0.1, 0, 0.3]),
    ],
    ids=["millimetres", "moved", "scaled", "turned", "mirrored"],
)
def test_colladas_unit_and_nodes_and_the_urdfs_scale_hold(urdf, write, content, scale, box):
    write("c.DAE", content)
    assert bounds(Robot(file=urdf(link("base", mesh("c.DAE", scale))))) == near(box)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("c.STL", "stl"),
        ("c.stl", "stl_ascii"),
        ("c.obj", "obj"),
        ("c.ply", "ply"),
        ("c.glb", "glb"),
    ],
)
def test_meshes_of_one_name_are_kept_apart_in_each_format(urdf, write, name, kind):
    write(f"a/{name}", CUBE.export(file_type=kind))
    write(f"b/{name}", trimesh.creation.box([0.4] * 3).export(file_type=kind))
    robot = Robot(file=urdf(link("base", mesh(f"a/{name}") + mesh(f"b/{name}"))))
    assert [bounds(robot, f"base_{index}")[3] for index in (0, 1)] == near([0.05, 0.2])


def test_a_flat_mesh_collides(urdf, write):
    write("plate.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    robot = Robot(file=urdf(link("base", mesh("plate.obj"))))
    assert bounds(robot) == near([0, 0, 0, 1, 1, 0], 1e-4)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("package://gone/c.stl", r"package://gone/c\.stl was not found.*ROS_PACKAGE_PATH"),
        ("c.stl", r"c\.stl was not found\. Put the mesh there"),
        ("https://example.invalid/c.stl", "Nothing is downloaded"),
        ("broken.dae", r"broken\.dae cannot be read.*Export it again as STL"),
        ("part.sldprt", r"part\.sldprt cannot be read.*Export it again as STL"),
    ],
)
def test_a_bad_collision_mesh_is_named_with_a_remedy(urdf, write, address, message):
    write("broken.dae", collada()[:400]), write("part.sldprt", "?")
    with pytest.raises(InputError, match=rf"robot\.urdf, line 2, link base: .*{message}"):
        Robot(file=urdf(link("base", mesh(address))))


def test_visuals_are_read_only_to_draw_and_none_vanishes_silently(urdf, write):
    write("c.dae", collada()), write("broken.dae", "?")
    red = '<material name="red"><color rgba="1 0 0 1"/></material>'
    seen = "".join(mesh(f"{name}.dae", role="visual") for name in ("c", "broken", "gone"))
    seen = seen.replace("<visual>", '<visual name="same"><material name="red"/>')
    file = urdf(red + red + link("base", inertial() + shape() + seen))
    robot = Robot(file=file)
    assert robot.model.ngeom == 1
    assert "visual shapes (3) were not loaded" in robot.notes[0]
    assert robot.notes[1:] == ["Visual meshes were not found: gone.dae."]

    spec, (broken, gone), _ = read_robot(file, visuals=True)
    model = spec.compile()
    assert "broken.dae cannot be read" in broken
    assert "gone.dae was not found" in gone
    assert (model.geom_contype.tolist(), model.geom_rgba[1].tolist()) == ([1, 0], [1, 0, 0, 1])
    assert np.ptp(outline(at_zero(model), 1)[0], axis=0) == near([0.1] * 3)
    assert model.body_mass.sum() == 1


@pytest.mark.parametrize("root", ["world", "odom"])
def test_a_floating_base_two_hinges_and_a_tool(urdf, root):
    file = urdf(
        link(root, "")
        + "".join(map(link, ["base", "upper", "lower"]))
        + link("tool", inertial(0.5) + shape())
        + joint(root, "base", "floating", "")
        + joint("base", "upper")
        + joint("upper", "lower")
        + joint("lower", "tool", "fixed", "", xyz="0.1 0 0")
    )
    env = env_on(file, sensors={"touch": Term(ContactSensor, bodies="tool")})
    model = env.scene.model
    assert (model.nq, env.single_action_space.shape, model.body_mass.sum()) == (9, (2,), 3.5)
    assert flat(env.scene.body_pos("tool") - env.scene.body_pos("lower")) == near([0.1, 0, 0] * 2)
    assert model.geom("tool").bodyid == model.body("tool").id
    env.step(idle(env) + torch.tensor([100, -100]))
    assert flat(env.robot.joint_effort()[0, -1]) == near([7, -7])
    assert env.robot.notes == []


def test_joints_keep_their_limits_and_an_effort_of_zero_is_none(urdf):
    slide = '<limit lower="0.1" upper="0.3" effort="5"/><dynamics damping="2" friction="3"/>'
    robot = Robot(
        file=urdf(
            "".join(map(link, ["base", "a", "b", "c"]))
            + joint("world", "base", "fixed")
            + joint("base", "a", "prismatic", slide)
            + joint("a", "b", "continuous")
            + joint("b", "c", "revolute", '<limit lower="0" upper="0" effort="0" velocity="0"/>')
        )
    )
    assert [drive.effort_limit for drive in robot.drives.values()] == [5, 7, np.inf]
    assert robot.joint_range.tolist() == [[0.1, 0.3], [-np.inf, np.inf], [-np.inf, np.inf]]
    assert (robot.drives["a"].passive_damping, robot.model.dof_frictionloss[0]) == (2, 3)
    assert robot.default_pos == {"a": 0.1, "b": 0, "c": 0}
    assert robot.notes == ["No range is given for c, so there is no limit."]


def test_a_planar_joint_moves_across_its_axis(urdf):
    file = urdf(link("cart") + joint("world", "cart", "planar", '<axis xyz="0 0 1"/>'))
    robot = Robot(file=file)
    assert robot.joints == ["cart_x", "cart_y", "cart_turn"]
    assert robot.model.jnt_axis == near(np.eye(3))


@given(st.integers(0, 2**32))
def test_any_tree_has_the_poses_and_dynamics_that_mujocos_own_reader_gives(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)

    def three():
        return " ".join(map(str, rng.uniform(-2, 2, 3)))

    body = '<mujoco><compiler fusestatic="false"/></mujoco>' + link("l0", "")
    for index in range(1, 7):
        origin = f'<origin xyz="{three()}" rpy="{three()}"/>'
        mass = inertial(rng.uniform(1, 2), rng.uniform(1.2, 1.8, 3), origin)
        mass = mass.replace('ixy="0" ixz="0" iyz="0"', 'ixy="0.05" ixz="-0.1" iyz="0.02"')
        kind = rng.choice(["fixed", "revolute", "continuous", "prismatic"])
        inside, rpy = f'<axis xyz="{three()}"/>{LIMIT}', rng.choice([three(), "0 0 0"])
        body += link(f"l{index}", mass)
        body += joint(f"l{rng.integers(index)}", f"l{index}", kind, inside, three(), rpy)
    file = tmp_path_factory.mktemp("tree") / "r.urdf"
    file.write_text(f'<robot name="r">{body}</robot>')
    robot, states = Robot(file=file), []
    for model in robot.model, mujoco.MjModel.from_xml_path(str(file)):
        data = mujoco.MjData(model)
        for index, name in enumerate(robot.joints):
            data.joint(name).qpos, data.joint(name).qvel = 0.1 * index, 1 - index
        mujoco.mj_forward(model, data)
        poses = [np.r_[data.body(f"l{i}").xpos, data.body(f"l{i}").xmat] for i in range(7)]
        states.append(np.concatenate(poses + [data.joint(name).qacc for name in robot.joints]))
    assert states[0] == near(states[1], 1e-3)
    assert robot.notes == []


def test_a_quadruped_floats_by_its_trunk_and_not_by_its_footprint(urdf):
    body = link("base_footprint", "") + link("trunk", inertial(5, (0.05, 0.1, 0.1)))
    body += joint("base_footprint", "trunk", "fixed", xyz="0 0 0.4")
    pitch = '<axis xyz="0 1 0"/><limit lower="-2.5" upper="2.5" effort="20"/>'
    for leg, (x, y) in enumerate(itertools.product((0.2, -0.2), (0.1, -0.1))):
        body += link(f"thigh{leg}") + link(f"calf{leg}") + link(f"foot{leg}", shape())
        body += joint("trunk", f"thigh{leg}", inside=pitch, xyz=f"{x} {y} 0")
        body += joint(f"thigh{leg}", f"calf{leg}", inside=pitch, xyz="0 0 -0.2")
        body += joint(f"calf{leg}", f"foot{leg}", "fixed", xyz="0 0 -0.2")
    robot = Quadruped(file=urdf(body), base="trunk", feet="foot.")
    assert (robot.model.nq, robot.mass) == (15, 13)
    assert robot.feet == ("foot0", "foot1", "foot2", "foot3")
    assert robot.model.body("base_footprint").pos == near([0, 0, -0.4])


def test_links_that_overlap_at_rest_do_not_collide_and_others_do(urdf):
    slide = '<limit lower="0" upper="1"/>'
    env = env_on(
        urdf(
            link("base", inertial() + shape())
            + link("hip", inertial() + shape(xyz="-0.5 0 0"))
            + link("thigh", inertial() + shape(xyz="0.01 0 0"))
            + link("calf", inertial() + shape(xyz="-0.2 0 0"))
            + joint("base", "hip", "prismatic", slide)
            + joint("hip", "thigh", "prismatic", slide)
            + joint("thigh", "calf", "prismatic", slide)
        )
    )
    assert env.robot.notes == [
        "These links overlap at rest, so they do not collide: base and thigh."
    ]
    model = env.scene.model
    data = mujoco.MjData(model)
    for qpos, contacts in ([0, 0, 0], 0), ([0.49, 0, 0], 0), ([0.1, 0, 0.09], 1):
        data.qpos[:] = qpos
        mujoco.mj_forward(model, data)
        assert data.ncon == contacts


MIMIC = (
    "".join(link(name, inertial(1, (1, 1, 1))) for name in ("base", "driver", "follower"))
    + joint(
        "base", "follower", inside=LIMIT + '<mimic joint="driver" multiplier="-1" offset=".02"/>'
    )
    + joint("base", "driver")
)


@pytest.fixture(params=["urdf", "mjcf", "mjcf with the actuator on the first joint"])
def coupled(request, urdf, mjcf):
    if request.param == "urdf":
        return urdf(MIMIC)
    first, second, motor = "follower", "driver", ""
    if request.param != "mjcf":
        first, second, motor = second, first, '<motor joint="driver"/>'
    equality = f'<joint joint1="{first}" joint2="{second}" polycoef="0.02 -1 0 0 0" solref=".01"/>'
    return mjcf(sliders("follower", "driver", actuators=motor) + f"<equality>{equality}</equality>")


def test_a_follower_has_no_action_and_is_in_place_after_every_reset(coupled):
    env = env_on(coupled, robot={"default_pos": {"driver": 0.3}})
    assert (env.single_action_space.shape, env.scene.model.neq) == ((1,), 1)
    assert flat(env.reset()[0]["policy"]) == near([-0.28, 0.3] * 2)
    for joints in ".*", "driver":
        event = Term(terms.reset_joints_by_offset, joints=joints, pos=(0.3, 0.3), vel=(2, 2))
        env = env_on(coupled, events=Events(reset={"joints": event}))
        assert flat(env.reset()[0]["policy"]) == near([-0.28, 0.3] * 2)
        assert flat(env.robot.joint_vel()) == near([-2, 2] * 2)


def test_a_follower_goes_where_its_driver_is_put_or_driven(coupled):
    servo = {"push": Term(terms.QposTerm)}
    env = env_on(coupled, robot={"stiffness": 200, "damping": 20}, actions=servo)
    env.robot.write_joints(rows(env, 1), "driver", pos=0.3)
    assert flat(env.robot.joint_pos()) == near([0.02, 0, -0.28, 0.3])
    for _ in range(100):
        env.step(idle(env) + 0.3)
    assert flat(env.robot.joint_pos()) == near([-0.28, 0.3] * 2, 1e-3)


def test_a_follower_of_a_follower_and_one_whose_range_is_in_the_way(urdf):
    inside = '<limit lower="0" upper="1"/><mimic joint="follower" multiplier="2" offset="0.1"/>'
    file = urdf(link("tip") + joint("base", "tip", inside=inside) + MIMIC)
    robot = Robot(file=file, default_pos=0.3)
    assert robot.actuated == ["driver"]
    assert robot.default_pos == near({"driver": 0.3, "follower": -0.28, "tip": -0.46})
    assert robot.joint_range[0] == near([-1.86, 2.14])
    assert "range of tip, follower was widened" in robot.notes[0]
    assert "tip is coupled to driver, so its default_pos is -0.46 and not 0.3." in robot.notes


def test_an_equality_counts_from_the_joints_references_and_may_be_curved(mjcf):
    text = sliders("a", "b").replace('name="a"', 'name="a" ref="0.1"')
    text = text.replace('name="b"', 'name="b" ref="0.2"')
    env = env_on(
        mjcf(text + '<equality><joint joint1="a" joint2="b" polycoef="0 1 2"/></equality>')
    )
    env.robot.write_joints(env.all_rows, "b", pos=0.5, vel=1.0)
    assert flat(env.robot.joint_pos("a")) == near([0.1 + 0.3 + 2 * 0.3**2] * 2)
    assert flat(env.robot.joint_vel("a")) == near([1 + 4 * 0.3] * 2)


def test_every_bad_inertia_is_in_one_report_and_sound_links_are_unchanged(urdf):
    env = env_on(
        urdf(
            link("base", inertial(2, (0.02, 0.03, 0.04)))
            + link("massless", "")
            + link("impossible", inertial(1, (0.05, 0.01, 0.01)))
            + link("point", inertial(1, (0, 0, 0)))
            + link("cover", shape('<box size="1 1 1"/>'))
            + link("frame", "")
            + link("load")
            + joint("base", "massless")
            + joint("massless", "impossible")
            + joint("base", "point")
            + joint("base", "cover", "fixed")
            + joint("base", "frame")
            + joint("frame", "load", "fixed")
        )
    )
    model, notes = env.scene.model, env.robot.notes
    named = [note.split(":")[0].removeprefix("Inertia of ") for note in notes]
    assert named == ["massless", "impossible", "point", "cover"]
    assert "(0.05, 0.01, 0.01) are impossible, and became (0.05, 0.025, 0.025)" in notes[1]
    assert model.body_mass[1:].tolist() == [2, 0.001, 1, 1, 0, 0, 1]
    data = at_zero(model)
    for name, moments in ("base", [0.02, 0.03, 0.04]), ("impossible", [0.05, 0.025, 0.025]):
        axes = data.body(name).ximat.reshape(3, 3)
        assert axes * model.body(name).inertia @ axes.T == near(np.diag(moments), 1e-12)
    assert not env.step(idle(env))[2].any()


@pytest.mark.parametrize(
    ("name", "before", "attributes", "inside"),
    [
        ("robot.xml", "", "", ""),
        ("ROBOT.URDF", '\ufeff<?xml version="1.0"?>\r\n<!-- <mujoco> -->\r\n', "", ""),
        ("r.urdf", '\n<!-- made with xacro --inorder --><?xml version="1.0"?>', "", ""),
        ("r.urdf", "", 'xmlns:xacro="http://www.ros.org/wiki/xacro"', "<!-- <xacro:if/> -->"),
        ("r.urdf", "", 'xmlns="http://www.ros.org" xmlns:a="a"', "<a:joint/>"),
        ("r.urdf", "", "", '<gazebo><sensor:camera name="${a}"/><joint name="j"/></gazebo>'),
        ("r.urdf", "", "", '<transmission><joint name="arm"/></transmission>'),
        ("r.urdf", "", "", '<ros2_control><joint name="arm"/></ros2_control>'),
    ],
)
def test_what_surrounds_the_links_changes_nothing(write, name, before, attributes, inside):
    robot = Robot(file=write(name, f"{before}<robot {attributes}>{inside}{PENDULUM}</robot>"))
    assert (robot.actuated, robot.model.body_mass.sum(), robot.notes) == (["arm"], 2, [])


def test_a_mujoco_element_gives_options_and_the_mesh_folder(urdf, write):
    write("assets/c.stl", CUBE.export(file_type="stl"))
    extension = '<compiler meshdir="assets" fusestatic="true"/><option timestep="0.001"/><sensor/>'
    body = link("base", inertial() + mesh("package://gone/meshes/c.stl"))
    robot = Robot(file=urdf(f"<mujoco>{extension}</mujoco>{body}"))
    assert (robot.model.opt.timestep, robot.model.body(1).name) == (0.001, "base")
    assert robot.notes == ["<sensor> in <mujoco> was not read."]


@pytest.mark.parametrize(
    ("name", "attributes", "inside", "result"),
    [
        ("a b.urdf.xacro", 'xmlns:xacro="http://ros.org/wiki/xacro"', "<xacro:leg/>", "a b.urdf"),
        ("r.urdf", "", '<xacro:include filename="leg.xacro"/>', "r.expanded.urdf"),
        ("r.xacro", "", link("a", inertial("${2 * 3}")), "r.urdf"),
    ],
)
def test_xacro_is_refused_with_the_command_that_expands_it(write, name, attributes, inside, result):
    file = write(name, f"<robot {attributes}>{inside}</robot>")
    with pytest.raises(InputError) as error:
        Robot(file=file)
    command = str(error.value).rpartition(": ")[2]
    assert shlex.split(command) == ["xacro", str(file), "-o", str(file.with_name(result))]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (link("arm"), "5, link arm: line 3 has a link of this name too"),
        (
            link("a") + joint("arm", "a", name="arm"),
            "6, joint arm: line 4 has a joint of this name",
        ),
        (link("a") + joint("arms", "a"), '6, joint a: there is no link "arms". Did you mean "arm"'),
        (link("a"), "1, robot r: there must be one root link, .* base, a$"),
        (joint("arm", "base"), "4, joint arm: the links form a cycle: base -> arm -> base"),
        (joint("base", "arm", name="j"), "5, joint j: arm already hangs on arm"),
        (link("a") + joint("arm", "a", "ball"), '6, joint a: there is no type "ball"'),
        (link("a") + joint("arm", "a", "floating"), "6, joint a: a floating joint cannot hang on"),
        (link("a") + joint("arm", "a", xyz="0 0,1 0"), '6, joint a: <origin xyz="0 0,1 0"> must'),
        (link("a", inertial("nan")) + joint("arm", "a"), '5, link a: <mass value="nan"> must be a'),
        (link("a", shape("<cone/>")) + joint("arm", "a"), "5, link a: <geometry> must hold one of"),
        (link("a") + joint("arm", "a", inside='<axis xyz="0 0 0"/>'), "6, joint a: its <axis> has"),
        (link("a") + joint("arm", "a", inside='<limit lower="1"/>'), "6, joint a: the lower limit"),
        (link("a") + joint("arm", "a", inside='<mimic joint="b"/>'), '6, joint a: .* no joint "b"'),
        (link("a") + joint("arm", "a", inside='<mimic joint="a"/>'), "6, joint a: joints mimic"),
        ("<link/>", "5, link: <link> has no name"),
        ("<link>", "5: cannot be read as XML"),
    ],
    ids=lambda value: value[:40] if value[0].isdigit() else "",
)
def test_a_mistake_is_named_with_its_place(urdf, more, message):
    with pytest.raises(InputError, match=rf"^file: .*robot\.urdf, line {message}"):
        Robot(file=urdf(PENDULUM + more))


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
CHAIN = "".join(link(f"l{n + 1}", "") + joint(f"l{n}", f"l{n + 1}") for n in range(2000))


@pytest.mark.parametrize("name", ["r.urdf", "r.xml"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f'<!DOCTYPE robot [<!ENTITY e0 "ha">{LAUGHS}]><robot name="&e10;"/>', "entity"),
        (f"<robot>{PENDULUM}{'<a>' * 100_000}{'</a>' * 100_000}</robot>", "depth"),
        (f"<robot>{link('l0')}{CHAIN}</robot>", "over 256 links"),
        ("", "cannot be read as XML"),
        ("<sdf/>", "neither"),
    ],
    ids=["entities", "nesting", "chain", "empty", "sdf"],
)
def test_a_file_that_is_no_robot_is_refused_quickly(write, name, content, message):
    start = time.process_time()
    with pytest.raises(InputError, match=message):
        Robot(file=write(name, content))
    assert time.process_time() - start < 1


@pytest.mark.parametrize(
    ("file", "mass"),
    [
        ("anymal_c_simple_description/urdf/anymal.urdf", 52.13),
        ("go2_description/urdf/go2.urdf", 16.09),
        ("hyq_description/robots/hyq_no_sensors.urdf", 86.77),
        ("solo_description/robots/solo12.urdf", 2.5),
    ],
)
def test_a_real_quadruped_has_its_mass_and_stands_on_its_feet_alone(urdfs, file, mass):
    robot = Quadruped(file=urdfs / file, simplify=False)
    model = robot.spec.compile()
    data = mujoco.MjData(model)
    data.qpos[:] = robot.default_qpos
    data.qpos[2] -= 0.002
    mujoco.mj_forward(model, data)
    assert (robot.mass, len(robot.actuated)) == (near(mass, 0.01), 12)
    assert {model.geom(geom).name for geom in data.contact.geom.flat} == {robot.floor, *robot.feet}


def test_a_real_arms_fingers_are_one_drive_and_its_tool_is_a_link(urdfs):
    file = urdfs / "panda_description/urdf/panda.urdf"
    env = gaitway.make("reach", overrides={"robot.file": file, "robot.end_effector": ".*_tcp"})
    robot = env.robot
    assert [drive.effort_limit for drive in robot.drives.values()] == [87] * 4 + [12] * 3 + [100]
    away = robot.frame_pose("end_effector")[0] - env.scene.body_pos("panda_hand")[:, 0]
    assert flat(away.norm(dim=1)) == near([0.1034])


@pytest.mark.parametrize(
    ("file", "elbow", "flange"),
    [
        ("ur_description/urdf/ur5_robot.urdf", "forearm_link", "tool0"),
        ("xarm_description/urdf/xarm7.urdf", "link4", "link_eef"),
    ],
)
def test_an_arm_with_a_bare_flange_rests_with_it_down_and_its_elbow_up(urdfs, file, elbow, flange):
    env = gaitway.make("reach", overrides={"robot.file": urdfs / file, "events.reset.arm": None})
    pos, rotation = env.robot.frame_pose(flange)
    assert flat(rotation[0, :, 2]) == near([0, 0, -1], 1e-3)
    assert env.robot.frame_pose(elbow)[0][0, 2] > pos[0, 2]


def test_a_range_may_be_open_at_one_end(tmp_path):
    (tmp_path / "open.urdf").write_text(
        '<robot name="r"><link name="a"/><link name="b"/><joint name="j" type="prismatic">'
        '<parent link="a"/><child link="b"/><limit lower="0" upper="inf"/></joint></robot>'
    )
    assert Robot(file=tmp_path / "open.urdf").joint_range.tolist() == [[0, 1e6]]


def test_a_binary_file_is_named(tmp_path):
    (tmp_path / "mesh.stl").write_bytes(bytes(84))
    with pytest.raises(InputError, match=r"mesh\.stl.*cannot be read as XML"):
        Robot(file=tmp_path / "mesh.stl")
