"""Colour and depth images from one ray a pixel, with no display and no OpenGL."""

import math

import mujoco
import numpy as np
import torch
from torch import Tensor

from gaitway.config import suggest
from gaitway.errors import InputError
from gaitway.sim.mjcf import names_of
from gaitway.sim.outline import Outline
from gaitway.sim.robot import Robot
from gaitway.sim.scene import POSITIONS, Scene, Sensor

Vector = tuple[float, float, float]

_AMBIENT = 0.3
_UNSET_RGBA = (0.5, 0.5, 0.5, 1.0)  # MuJoCo's default, which gives way to a material
_LONGEST_SIDE, _MOST_PIXELS = 4096, 2**28
_RAYS_AT_ONCE = 2**19  # bounds the memory of their results


class Camera(Sensor):
    """A pinhole camera: the one called `camera` in the robot's file, or one at `pos`.

    That one faces `look_at` with `up` at the top, all in the frame of `body` or else of the world.
    `fov` is the vertical field of view in degrees: the file's, or 45. It sees geoms of these
    `groups` up to `far` metres away, against `background`. `hide_body` hides its own body's.
    """

    def __init__(
        self,
        robot: Robot,
        *,
        camera: str | None = None,
        body: str | None = None,
        pos: Vector | None = None,
        look_at: Vector | None = None,
        up: Vector = (0.0, 0.0, 1.0),
        fov: float | None = None,
        width: int = 32,
        height: int = 32,
        far: float = 10.0,
        groups: tuple[int, ...] = (0, 1, 2),
        hide_body: bool = False,
        background: Vector = (0.0, 0.0, 0.0),
    ) -> None:
        for setting, side in ("width", width), ("height", height):
            if not 1 <= side <= _LONGEST_SIDE:
                raise InputError(f"{setting}: must be from 1 to {_LONGEST_SIDE} pixels, not {side}")
        if fov is not None and not 0 < fov < 180:
            raise InputError(f"fov: must be between 0 and 180 degrees, not {fov}")
        if not 0 < far <= 1e6:
            raise InputError(f"far: must be above 0 and at most 1e6, not {far}")
        if not groups or not set(groups) <= set(range(mujoco.mjNGROUP)):
            raise InputError(f"groups: must be some of 0 to {mujoco.mjNGROUP - 1}, not {groups}")
        if not all(0 <= part <= 1 for part in background):
            raise InputError(f"background: each part must be from 0 to 1, not {background}")
        self.width, self.height, self.far = width, height, far
        self._groups, self._hides_body, self._background = groups, hide_body, background
        if camera is not None:
            if (body, pos, look_at) != (None, None, None):
                raise InputError("camera: has its place in the file. Give no body, pos or look_at")
            self._name, own = camera, _fov_in_file(robot.model, camera)
        elif pos is None or look_at is None:
            raise InputError("give a camera of the robot's file, or a pos and a look_at")
        else:
            self._name, own = _add_camera(robot, body, pos, look_at, up), 45.0
        self.fov = fov or own

    def bind(self, scene: Scene, name: str) -> None:
        model, owner, size = scene.model, scene.owner, (self.height, self.width)
        if self._name not in names_of(model, "cam"):
            raise InputError(
                f"sensors.{name}: the robot is simplified, which drops its cameras and what they "
                "would see of it. Set robot.simplify=false"
            )
        if owner.num_envs * math.prod(size) > _MOST_PIXELS:
            raise InputError(
                f"sensors.{name}: {self.width} x {self.height} pixels in each of {owner.num_envs} "
                f"envs are more than {_MOST_PIXELS} in all"
            )
        self._scene, found = scene, model.camera(self._name)
        self._id, body = found.id, int(model.cam_bodyid[found.id])
        self._hidden = body if self._hides_body else -1
        directions = _pixel_directions(*size, self.fov)
        self._directions = owner.tensor(directions)
        self._outline = Outline(scene, self._groups, directions.reshape(*size, 3))
        self._lengths = self._directions.norm(dim=1)
        self._fixed_pose = None
        if body == 0 and model.cam_mode[found.id] == mujoco.mjtCamLight.mjCAMLIGHT_FIXED.value:
            self._fixed_pose = owner.tensor(found.pos0[None]), owner.tensor(found.mat0[None])
        self._palette = owner.tensor(np.vstack([_colours(model), self._background]) * 255)
        nothing = self._palette[-1].round().byte(), owner.tensor([self.far])
        self._blanks = [pixel.repeat(len(directions), 1) for pixel in nothing]
        self._rgb = torch.zeros(owner.num_envs, *size, 3, dtype=torch.uint8, device=owner.device)
        self._depth = torch.zeros(owner.num_envs, *size, 1, device=owner.device)
        # The images are state, as the mask that says which are out of date is.
        owner.adopt(f"{name}.rgb", self._rgb)
        owner.adopt(f"{name}.depth", self._depth)
        self._stale = scene.watch_writes(f"{name}.stale").fill_(True)

    def update(self) -> None:
        self._stale.fill_(True)

    @property
    def rgb(self) -> Tensor:
        """Bytes of shape (num_envs, height, width, 3), from the top left. Do not write to it."""
        return self._scene.cached(self, self._refresh)

    @property
    def depth(self) -> Tensor:
        """Metres along the optical axis, at most `far`. Shape (num_envs, height, width, 1)."""
        self._scene.cached(self, self._refresh)
        return self._depth

    def _refresh(self) -> Tensor:
        if self._stale.is_cpu:
            stale, count = self._stale.nonzero()[:, 0], _RAYS_AT_ONCE // len(self._directions)
            for rows in stale.split(max(count, 1)) if len(stale) else ():
                self._render(rows, torch.zeros_like(self._stale).index_fill_(0, rows, True))
        else:  # finding the rows would wait for the device
            self._render(slice(None), None)
        self._stale.zero_()
        return self._rgb

    def _render(self, rows: Tensor | slice, mask: Tensor | None) -> None:
        scene, pixels, own, lengths = self._scene, None, self._directions, self._lengths
        pos, rotation = self._fixed_pose or (
            scene.output(field, POSITIONS)[rows, self._id] for field in ("cam_xpos", "cam_xmat")
        )
        if mask is not None and self._outline.holds:
            pixels = self._outline.pixels(mask, pos, rotation)
            own, lengths = _looked_up(own, pixels), _looked_up(lengths, pixels)
        # Summed by hand: a matrix product may round a row by its place in the batch.
        axes = rotation.view(-1, 1, 3, 3).unbind(3)
        directions = axes[0] * own[..., :1] + axes[1] * own[..., 1:2] - axes[2]
        depth, geom, normal = scene.backend.ray(
            pos[:, None], directions, mask, self._groups, self._hidden
        )
        depth = depth.float()
        seen = (depth >= 0) & (depth <= self.far)
        x, y, z = (normal * directions).unbind(2)  # the light is at the camera
        light = (x + y + z).abs().float() / lengths * (1 - _AMBIENT) + _AMBIENT
        colours = _looked_up(self._palette, geom.where(seen, len(self._palette) - 1))
        colours = colours.mul_(light.where(seen, 1)[..., None]).round_().byte()
        images = colours, depth.where(seen, self.far)[..., None]
        for kept, image, blank in zip((self._rgb, self._depth), images, self._blanks, strict=True):
            if pixels is not None:
                places = pixels[..., None].expand_as(image)
                image = blank.repeat(len(image), 1, 1).scatter_(1, places, image)
            kept[rows] = image.unflatten(1, (self.height, self.width))


def _looked_up(table: Tensor, places: Tensor) -> Tensor:
    """`table[places]`, several times faster."""
    return table.index_select(0, places.flatten()).unflatten(0, places.shape)


def _fov_in_file(model: mujoco.MjModel, name: str) -> float:
    names = names_of(model, "cam")
    if not name or name not in names:
        hint = suggest(name, list(filter(None, names)), "cameras")
        raise InputError(f'camera: the file has none called "{name}". {hint}')
    index = names.index(name)
    extras = model.cam_projection, model.cam_intrinsic[:, 2:], model.cam_distortion
    if any(np.any(values[index]) for values in extras):
        raise InputError(f"camera: {name} is not a centred pinhole camera without distortion")
    return float(model.cam_fovy[index])


def _add_camera(robot: Robot, body: str | None, pos: Vector, look_at: Vector, up: Vector) -> str:
    """Returns its name in the robot's spec."""
    bodies = names_of(robot.model, "body")
    if body is not None and body not in bodies:
        raise InputError(f'body: there is none called "{body}". {suggest(body, bodies, "bodies")}')
    for setting, vector in ("pos", pos), ("look_at", look_at), ("up", up):
        if not all(abs(part) <= 1e6 for part in vector):
            raise InputError(f"{setting}: each part must be within ±1e6, not {vector}")
    back = np.subtract(pos, look_at, dtype=float)
    right = np.cross(up, back)
    if np.linalg.norm(back) < 1e-9:
        raise InputError("look_at: is where the camera is")
    if np.linalg.norm(right) <= 1e-6 * np.linalg.norm(back):
        raise InputError(f"up: {up} is along the line of sight. Give one across it")
    axes, quat = np.stack([right, np.cross(back, right), back], 1), np.zeros(4)
    mujoco.mju_mat2Quat(quat, (axes / np.linalg.norm(axes, axis=0)).ravel())
    parent = robot.spec.body(body) if body else robot.spec.worldbody
    added = parent.add_camera(name=f"camera{len(robot.spec.cameras)}_", pos=pos, quat=quat)
    # Whatever defaults the robot's file has:
    added.mode = mujoco.mjtCamLight.mjCAMLIGHT_FIXED
    added.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    return added.name


def _pixel_directions(height: int, width: int, fov: float) -> np.ndarray:
    """Through each pixel's centre, with x to the right, y up, and the view along -z.

    Each goes one unit along the optical axis, so a distance in units of its length is a depth.
    """
    pitch = 2 * math.tan(math.radians(fov) / 2) / height
    x, y = np.meshgrid(np.arange(width) - (width - 1) / 2, (height - 1) / 2 - np.arange(height))
    return np.stack([x * pitch, y * pitch, -np.ones_like(x)], 2).reshape(-1, 3)


def _colours(model: mujoco.MjModel) -> np.ndarray:
    """Each geom's own colour if it has one, and else its material's, as MuJoCo draws it."""
    rgba = model.geom_rgba.copy()
    inherits = (model.geom_matid >= 0) & (rgba == _UNSET_RGBA).all(1)
    rgba[inherits] = model.mat_rgba[model.geom_matid[inherits]]
    return rgba[:, :3].clip(0, 1)
