"""Fields of `MjData` as a step leaves them, which is how Gymnasium's envs read them."""

import mujoco
import torch
from torch import Tensor

from gaitway.config import suggest
from gaitway.errors import InputError
from gaitway.rows import maybe_any, put
from gaitway.sim.robot import Robot
from gaitway.sim.rotations import unrotate
from gaitway.sim.scene import ACCELERATIONS, VELOCITIES, Scene, Sensor

_OF_THE_STATE = ("xpos", "xipos", "xquat", "subtree_com", "cinert", "cvel")
_FORCES = ("qfrc_actuator", "cfrc_ext", "cfrc_int")


class StepRecord(Sensor):
    """Some `fields` of `MjData` from the last evaluation inside a step.

    They lag the state a little. After a reset or a write, poses and speeds are those of the new
    state, and forces are zero.
    """

    def __init__(self, robot: Robot, *, fields: tuple[str, ...]) -> None:
        for field in fields:
            if field not in (known := _OF_THE_STATE + _FORCES):
                hint = suggest(field, known, "fields")
                raise InputError(f'fields: "{field}" cannot be recorded. {hint}')
        self.fields = fields
        self._wrenches = [field for field in fields if field.startswith("cfrc")]
        if self._wrenches:  # MuJoCo works these out only for a sensor that needs them
            robot.spec.add_sensor(
                type=mujoco.mjtSensor.mjSENS_FRAMELINACC,
                objtype=mujoco.mjtObj.mjOBJ_XBODY,
                objname=robot.spec.bodies[1].name,
            )

    def bind(self, scene: Scene, name: str) -> None:
        self._backend, self._written = scene.backend, scene.watch_writes(f"{name}.written")
        self._last = {field: scene.backend.trace(field)[:, -1] for field in self.fields}
        self._before = {
            field: scene.owner.adopt(f"{name}.{field}", torch.zeros_like(last), fill=0)
            for field, last in self._last.items()
            if field.endswith(("pos", "com"))
        }
        is_rk4 = scene.model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4.value
        self._stage = _LastStage(scene) if self._wrenches and is_rk4 else None

    def read(self, field: str) -> Tensor:
        """In the engine's own precision. Shape (num_envs, *the field's shape)."""
        if field not in self._last:
            raise InputError(f'the sensor does not record "{field}". Add it to its fields')
        self._catch_up()
        return self._last[field]

    def moved(self, field: str) -> Tensor:
        """By how much a field of positions changed in the last step."""
        return self.read(field) - self._before[field]

    def prepare(self) -> None:
        self._catch_up()
        for field, before in self._before.items():
            before.copy_(self._last[field])
        if self._stage:
            self._stage.prepare()

    def update(self) -> None:
        if self._stage:
            for field, values in self._stage.evaluate(self._wrenches).items():
                self._last[field].copy_(values)

    def _catch_up(self) -> None:
        if maybe_any(written := self._written):
            for field, last in self._last.items():
                now = 0 if field in _FORCES else self._backend.output(field, VELOCITIES, written)
                put(last, written, now)
            written.zero_()


class _LastStage:
    """Evaluates the last of RK4's four stages again, since MuJoCo runs sensors only in the first.

    That stage's state is not kept, but follows from the base's pose and the drives' lengths.
    """

    def __init__(self, scene: Scene) -> None:
        model, robot, backend = scene.model, scene.robot, scene.backend
        floats = model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE.value
        if not floats or model.nv != 6 + len(robot.drives.keys() & robot.joints) or model.na:
            raise InputError(
                "with RK4, a record of cfrc fields needs a floating robot whose joints are all "
                "driven, and no objects. Choose another physics.integrator"
            )
        self._backend, self._base = backend, int(model.jnt_bodyid[0])
        first = model.nout - len(robot.drives)
        self._drives = scene.index([first + list(robot.drives).index(x) for x in robot.joints])
        bodies = "xpos", "xquat", "xmat", "cvel", "subtree_com"
        self._of_base = [backend.trace(field)[:, -1, self._base] for field in bodies]
        self._of_drives = [backend.trace(f"actuator_{x}")[:, -1] for x in ("length", "velocity")]
        self._guesses = backend.trace("qacc_warmstart")
        self._all = torch.ones(scene.owner.num_envs, dtype=torch.bool, device=scene.owner.device)

    def prepare(self) -> None:
        self._first_guess = self._backend.state("qacc_warmstart").clone()

    def evaluate(self, fields: list[str]) -> dict[str, Tensor]:
        backend, (pos, quat, rotation, motion, centre) = self._backend, self._of_base
        lengths, speeds = (values[:, self._drives] for values in self._of_drives)
        spin = motion[:, :3]
        velocity = motion[:, 3:] + torch.linalg.cross(spin, pos - centre)
        stage = {
            "qpos": torch.cat([pos, quat, lengths], 1),
            "qvel": torch.cat([velocity, unrotate(rotation.unflatten(1, (3, 3)), spin), speeds], 1),
            "qacc_warmstart": (
                self._guesses[:, -2] if self._guesses.shape[1] > 1 else self._first_guess
            ),
        }
        present = {field: backend.state(field).clone() for field in stage}
        self._load(stage)
        found = {field: backend.output(field, ACCELERATIONS) for field in fields}
        self._load(present)
        return found

    def _load(self, state: dict[str, Tensor]) -> None:
        for field, values in state.items():
            self._backend.state(field).copy_(values)
        self._backend.touch(self._all)
