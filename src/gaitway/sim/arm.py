"""An arm from any file: its end effector, its joints and a pose to work from."""

import re
from pathlib import Path

import mujoco
import numpy as np

from gaitway.config import Patterns, PerName, at
from gaitway.errors import InputError
from gaitway.sim.anatomy import collides, joints_above, outline
from gaitway.sim.chain import find_frame
from gaitway.sim.drives import Drive, rounded
from gaitway.sim.ground import keep_only, remove_all_but
from gaitway.sim.mjcf import compile_spec, names_of
from gaitway.sim.robot import Robot

END_EFFECTOR = "end_effector"
"""The site that every arm is given."""
ARM = "@arm"
"""In place of a pattern: the actuated joints that move the end effector."""

_TOOL_SITE = re.compile(r"(.*[/_])?(tcp|ee|eef|end_effector|gripper|grasp|pinch|attachment)(_.*)?")
_RESPONSE = 0.03  # seconds, of a drive whose gains are inferred
_TRIES, _STEPS = 30, 100


class Arm(Robot):
    """An arm on a fixed base, alone in the world. The settings not named here are as in `Robot`.

    `end_effector` is a site or a body. If null, it is a site with a name such as `tcp` or
    `gripper`, or else the tip of the hand. Unless a `keyframe` is named, the default pose has the
    hand pointing down at `ready`: so far forward and so high, as shares of the arm's length. Its
    sliding fingers are then closed.
    The arm's joints get gains that suit their inertia, in place of the file's, and so do fingers
    that have none. A servo tuned for a file's short time step would chatter at a longer one.

    With `gravity_compensation` the drives do not feel the arm's weight, as on most real arms. With
    `simplify` only the hand collides, and only with objects.
    """

    def __init__(
        self,
        *,
        file: Path,
        end_effector: str | None = None,
        ready: tuple[float, float] = (0.45, 0.3),
        actuated: Patterns | None = None,
        tendons: Patterns | None = None,
        keyframe: str | None = None,
        default_pos: PerName | None = None,
        stiffness: PerName | None = None,
        damping: PerName | None = None,
        effort_limit: PerName | None = None,
        no_load_speed: PerName | None = None,
        stall_effort: PerName | None = None,
        delay: int | dict[str, int] = 0,
        gravity_compensation: bool = True,
        simplify: bool = True,
    ) -> None:
        self._end_name, self._ready, self._has_pose = end_effector, ready, default_pos is not None
        self.gravity_compensation, self._simplify = gravity_compensation, simplify
        super().__init__(
            file=file,
            actuated=actuated,
            tendons=tendons,
            keyframe=keyframe,
            default_pos=default_pos,
            stiffness=stiffness,
            damping=damping,
            effort_limit=effort_limit,
            no_load_speed=no_load_speed,
            stall_effort=stall_effort,
            delay=delay,
        )
        for gain, given in ("stiffness", stiffness), ("damping", damping):
            if given is None:
                self.inferred[gain] = {
                    name: getattr(self.drives[name], gain) for name in self._tuned
                }
        names = (self.file_model.joint(joint).name for joint in self._path)
        self.groups[ARM] = [name for name in names if name in self.actuated]
        if not self.groups[ARM]:
            raise InputError("actuated: no actuated joint moves the end effector")

    def _prepare_spec(self) -> None:
        spec = self.spec
        if not spec.worldbody.bodies:
            raise InputError(f"file: {self.file} has no bodies")
        base = max(spec.worldbody.bodies, key=lambda body: len(body.find_all("joint")))
        if any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in base.joints):
            raise InputError(f"file: {base.name} floats, and an arm needs a fixed base")
        remove_all_but(spec, base)
        with at("file"):
            model = compile_spec(spec, self.file)
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        with at("end_effector"):
            self._hand, point = _find_end(data, self._end_name)
        self._path = joints_above(model, self._hand)
        if not self._path:
            raise InputError(f"end_effector: no joint moves {model.body(self._hand).name}")
        if site := spec.site(END_EFFECTOR):
            site.name = f"{END_EFFECTOR}_of_the_file_"
        offset = (point - data.xpos[self._hand]) @ data.xmat[self._hand].reshape(3, 3)
        spec.body(model.body(self._hand).name).add_site(name=END_EFFECTOR, pos=offset)
        for body in spec.bodies[1:] if self.gravity_compensation else ():
            body.gravcomp = 1

    def _default_tendons(self) -> list[str]:
        return self.actuated_tendons()

    def _default_qpos(self, keyframe: str | None) -> np.ndarray:
        model, start = self.file_model, super()._default_qpos(keyframe)
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        points = np.array([*data.xanchor[self._path], data.site(END_EFFECTOR).xpos])
        self.length = float(
            np.linalg.norm(np.diff(points[min(1, len(points) - 2) :], axis=0), axis=1).sum()
        )
        """From the second joint to the end effector, stretched out."""
        if keyframe is not None:
            return start
        target = [
            points[0, 0] + self._ready[0] * self.length,
            points[0, 1],
            self._ready[1] * self.length,
        ]
        pose = _pointing_down(data, self._path, start, np.array(target))
        if pose is None and not self._has_pose:
            raise InputError(
                f"ready: the hand cannot point down at {np.round(target, 2).tolist()}. "
                "Change robot.ready, or give robot.keyframe or robot.default_pos"
            )
        return start if pose is None else _with_fingers_closed(data, self._hand, pose).round(4)

    def _default_drives(self) -> dict[str, Drive]:
        model, drives = self.file_model, super()._default_drives()
        data, inertia = mujoco.MjData(model), np.zeros((model.nv, model.nv))
        data.qpos[:] = self.default_qpos
        mujoco.mj_forward(model, data)
        mujoco.mj_fullM(model, data, inertia)
        self._tuned = [
            name
            for name in self.actuated
            if model.joint(name).id in self._path or not drives[name].stiffness
        ]
        for name in self._tuned:
            own, drive = np.diag(inertia)[model.joint(name).dofadr[0]], drives[name]
            drive.stiffness, drive.damping = (
                rounded(own / _RESPONSE**2),
                rounded(2 * own / _RESPONSE),
            )
            drive.passive_damping, drive.is_pd = 0, True
        return drives

    def complete(self) -> None:
        if not self._simplify:
            return
        model = self.model
        hand = [
            geom
            for geom in _geoms_from(model, model.body_weldid[self._hand])
            if collides(model, geom)
        ]
        kept = {model.geom(geom).name for geom in hand}
        for name in kept - self.watched:
            self.spec.geom(name).contype, self.spec.geom(name).conaffinity = 0, 1
        keep_only(self.spec, model, kept | self.watched)


def _geoms_from(model: mujoco.MjModel, top: int) -> list[int]:
    """Those of the body `top` and all that hangs on it."""
    bodies = {top}
    for body in range(top + 1, model.nbody):
        if model.body_parentid[body] in bodies:
            bodies.add(body)
    return [geom for geom in range(model.ngeom) if model.geom_bodyid[geom] in bodies]


def _find_end(data: mujoco.MjData, name: str | None) -> tuple[int, np.ndarray]:
    """The end effector's body, and its place in the world."""
    model = data.model
    sites = names_of(model, "site")
    if name is not None:
        body, pose = find_frame(data, name)
        return body, pose[:3, 3]
    depths = [len(joints_above(model, body)) for body in range(model.nbody)]
    if named := [site for site, name in enumerate(sites) if _TOOL_SITE.fullmatch(name.lower())]:
        found = max(named, key=lambda site: depths[model.site_bodyid[site]])
        return model.site_bodyid[found], data.site_xpos[found]
    # The hand is where the longest chain last has all the moving parts below it in one line.
    hand = 0
    while len(limbs := _moving_children(model, hand, depths)) == 1:
        hand = limbs[0]
    shapes = [outline(data, geom) for geom in _geoms_from(model, hand)]
    if not hand or not shapes:
        raise InputError("cannot be inferred: name a site or a body")
    wrist = joints_above(model, hand)[-1]
    anchor, points = data.xanchor[wrist], np.concatenate([points for points, _ in shapes])
    axis = _hand_axis(data, wrist, (points.min(0) + points.max(0)) / 2)
    tip = max(((points - anchor) @ axis).max() + radius for points, radius in shapes)
    return hand, anchor + 0.95 * tip * axis


def _moving_children(model: mujoco.MjModel, body: int, depths: list[int]) -> list[int]:
    """The children of `body` that move against it, or that lead to a body which does."""
    children = set()
    for below in range(body + 1, model.nbody):
        child = below
        while child and model.body_parentid[child] != body:
            child = model.body_parentid[child]
        if child and depths[below] > depths[body]:
            children.add(int(child))
    return sorted(children)


def _hand_axis(data: mujoco.MjData, wrist: int, point: np.ndarray) -> np.ndarray:
    """Where the hand points: along its last joint's axis if it rolls, else towards `point`."""
    axis, away = data.xaxis[wrist], point - data.xanchor[wrist]
    if abs(axis @ away) < 0.7 * np.linalg.norm(away) - 1e-6:
        return away / np.linalg.norm(away)
    # From the link before, since a bare flange may lie wholly behind its own joint.
    before = data.model.body_parentid[data.model.jnt_bodyid[wrist]]
    return axis * np.copysign(1, axis @ (point - data.xipos[before]))


def _with_fingers_closed(data: mujoco.MjData, hand: int, pose: np.ndarray) -> np.ndarray:
    """`pose` with each sliding joint beyond `hand` at the limit that is nearer the end effector."""
    model, geoms = data.model, _geoms_from(data.model, hand)
    sliding = (model.jnt_type == mujoco.mjtJoint.mjJNT_SLIDE.value) & model.jnt_limited.astype(bool)
    for joint in np.flatnonzero(sliding & (model.jnt_bodyid != hand)):
        if own := [geom for geom in geoms if model.geom_bodyid[geom] == model.jnt_bodyid[joint]]:
            gaps = []
            for limit in model.jnt_range[joint]:
                data.qpos[:], data.qpos[model.jnt_qposadr[joint]] = pose, limit
                mujoco.mj_kinematics(model, data)
                gaps.append(
                    np.linalg.norm(data.geom_xpos[own].mean(0) - data.site(END_EFFECTOR).xpos)
                )
            pose[model.jnt_qposadr[joint]] = model.jnt_range[joint, np.argmin(gaps)]
    return pose


def _pointing_down(
    data: mujoco.MjData, path: list[int], start: np.ndarray, target: np.ndarray
) -> np.ndarray | None:
    """Of the poses with the hand pointing down at `target`, one with a high elbow, near `start`."""
    model, site = data.model, data.site(END_EFFECTOR)
    axis = _hand_axis(data, path[-1], site.xpos) @ site.xmat.reshape(3, 3)
    places, dofs = model.jnt_qposadr[path], model.jnt_dofadr[path]
    low, high = np.where(model.jnt_limited[path, None], model.jnt_range[path], [-np.pi, np.pi]).T
    low, high = low + 0.05 * (high - low), high - 0.05 * (high - low)
    rng, jacobian, found = np.random.default_rng(0), np.zeros((6, model.nv)), []
    for attempt in range(_TRIES):
        data.qpos[:] = start
        data.qpos[places] += rng.normal(0, 2 * attempt / _TRIES, len(path))
        for _ in range(_STEPS):
            data.qpos[places] = data.qpos[places].clip(low, high)
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            pointing = site.xmat.reshape(3, 3) @ axis
            error = np.r_[target - site.xpos, 0.3 * ([0, 0, -1] - pointing)]
            if error @ error < 1e-9:
                heights = data.xanchor[path, 2]
                sags = heights[2:].min(initial=np.inf) < min(heights[:2].max(), target[2]) - 1e-3
                cost = np.abs(data.qpos - start).sum() - 10 * heights.mean()
                found.append((sags, cost, attempt, data.qpos.copy()))
                break
            mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], site.id)
            moves = np.r_[jacobian[:3, dofs], 0.3 * np.cross(jacobian[3:, dofs].T, pointing).T]
            damping = (error @ error + 1e-6) * np.eye(6)
            data.qpos[places] += moves.T @ np.linalg.solve(moves @ moves.T + damping, error)
    return min(found)[-1] if found else None
