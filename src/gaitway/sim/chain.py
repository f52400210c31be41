"""The joints from a robot's root to one of its frames: forward and inverse kinematics.

It is written in torch, and not on the engine, so that it is part of the exported controller. Rows
are the last axis throughout. A frame is its three axes and then its origin: shape (4, 3, rows).
"""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
import torch
from torch import Tensor

from gaitway.config import match
from gaitway.errors import InputError
from gaitway.rows import maybe_any
from gaitway.sim.mjcf import names_of
from gaitway.sim.rotations import product

_JOINT = mujoco.mjtJoint
_METRES_PER_RADIAN = 0.3  # how an error of angle weighs against one of position
_DAMPING = 1e-5  # in m², beside the part that shrinks with the error

# A turn about z is cos * _COS + sin * _SIN + _FIXED, and a slide along it is q * _SLIDE + 1.
_COS, _FIXED = np.diag([1.0, 1, 0, 0]), np.diag([0.0, 0, 1, 1])
_SIN, _SLIDE = np.zeros((2, 4, 4))
_SIN[1, 0], _SIN[0, 1], _SLIDE[2, 3] = 1, -1, 1


class Chain:
    """To the site or body `name`. Poses are in the world's frame or, if it floats, the base's."""

    def __init__(self, model: mujoco.MjModel, name: str, tensor: Callable[[Any], Tensor]) -> None:
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        body, end = find_frame(data, name)
        joints, root = _path(model, body)
        self.floats = bool(root)
        self.joints: list[str] = [model.joint(joint).name for joint in joints]
        """From the root outwards."""
        before, moves = _pose(data.xmat[root], data.xpos[root]), []
        self.fixed = tensor(np.linalg.solve(before, end).T[:, :3, None])
        """The frame in the file's zero pose. With no joints, it is all there is."""
        if not joints:
            return
        for joint in joints:
            quat, matrix = np.zeros(4), np.zeros(9)
            mujoco.mju_quatZ2Vec(quat, data.xaxis[joint])
            mujoco.mju_quat2Mat(matrix, quat)
            frame = _pose(matrix, data.xanchor[joint])
            is_hinge = model.jnt_type[joint] == _JOINT.mjJNT_HINGE.value
            parts = (_COS, _SIN, _FIXED) if is_hinge else (_SLIDE, 0 * _SLIDE, np.eye(4))
            moves.append(
                np.concatenate([(np.linalg.solve(before, frame) @ part).T for part in parts])
            )
            before = frame
        self._moves, self._end = [tensor(m) for m in moves], tensor(np.linalg.solve(before, end).T)
        self._start = tensor(moves[0][:, :3].reshape(3, 4, 3, 1))
        self._zero = tensor(model.qpos0[model.jnt_qposadr[joints], None])
        self._is_hinge = tensor(model.jnt_type[joints, None] == _JOINT.mjJNT_HINGE.value).bool()
        limits = np.where(
            model.jnt_limited[joints, None], model.jnt_range[joints], [-np.inf, np.inf]
        )
        self._low, self._high = (tensor(limit[:, None]) for limit in limits.T)
        self._weights = tensor([[1.0]] * 3 + [[_METRES_PER_RADIAN]] * 3)
        self._identity = tensor(np.eye(6)[..., None])

    def frames(self, pos: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The end's frame and each joint's, for positions of shape (joints, rows)."""
        moved = pos - self._zero
        first = torch.where(self._is_hinge, moved.cos(), moved)
        weights = torch.stack([first, moved.sin(), torch.ones_like(moved)], 1)[:, :, None, None]
        frames = [(self._start * weights[0]).sum(0)]
        for joint in range(1, len(self.joints)):
            parts = product(self._moves[joint], frames[-1].flatten(1)).view(3, 4, 3, -1)
            frames.append((parts * weights[joint]).sum(0))
        return product(self._end, frames[-1].flatten(1)).view(4, 3, -1), frames

    def jacobian(self, end: Tensor, frames: list[Tensor]) -> Tensor:
        """The end's linear and angular velocity for each joint's. Shape (joints, 6, rows)."""
        axes, origins = torch.stack([frame[2:] for frame in frames], 1).unbind()
        turning = self._is_hinge[:, None]
        return torch.cat(
            [torch.where(turning, _cross(axes, end[3] - origins), axes), axes * turning], 1
        )

    def solve(
        self, pos: Tensor, target: Tensor, movable: Tensor, tolerance: float, iterations: int
    ) -> tuple[Tensor, Tensor]:
        """Positions near `pos` that put the end at `target`, and the rows in which they do.

        `target` is a frame, or an origin alone of shape (1, 3, rows). Only the `movable` joints
        change, a column of flags, and they end within their limits. This is damped least squares,
        with a damping that falls with the error, so steps are short where the way is far.
        """
        pos = pos.clamp(*self._limits(pos, movable))
        if torch.compiler.is_exporting():
            # As one loop, since each copy takes seconds to export. It needs rows first.
            by_row = target.permute(2, 0, 1).contiguous()

            def again(count: Tensor, pos: Tensor) -> tuple[Tensor, Tensor]:
                better, _ = self._improve(pos.T, by_row.permute(1, 2, 0), movable, tolerance)
                return count + 1, better.T.contiguous()

            start = torch.tensor(0), pos.T.contiguous()
            pos = torch.while_loop(lambda count, pos: count < iterations, again, start)[1].T
        else:
            for _ in range(iterations):
                before, (pos, solved) = pos, self._improve(pos, target, movable, tolerance)
                if pos is before:
                    return pos, solved
        return pos, pose_error(self.frames(pos)[0], target)[1] <= tolerance**2

    def _limits(self, pos: Tensor, movable: Tensor) -> tuple[Tensor, Tensor]:
        return torch.where(movable, self._low, pos), torch.where(movable, self._high, pos)

    def _improve(
        self, pos: Tensor, target: Tensor, movable: Tensor, tolerance: float
    ) -> tuple[Tensor, Tensor]:
        """A better `pos`, and the rows that needed none. Those stay, whatever the others need."""
        end, frames = self.frames(pos)
        error, squared = pose_error(end, target)
        solved, size = squared <= tolerance**2, len(error)
        if not torch.compiler.is_exporting() and not maybe_any(~solved):
            return pos, solved
        jacobian = self.jacobian(end, frames)[:, :size] * self._weights[:size]
        error, (low, high) = error * self._weights[:size], self._limits(pos, movable)
        rises = (jacobian * error).sum(1) > 0
        jacobian = jacobian * ((rises & (pos < high)) | (~rises & (pos > low)))[:, None]
        identity = self._identity[:size, :size]
        system = (jacobian[:, :, None] * jacobian[:, None]).sum(0)
        system = system + identity * (0.1 * squared + _DAMPING)
        step = (jacobian * _solve(system, error, identity)).sum(1)
        return torch.where(solved, pos, (pos + step).clamp(low, high)), solved


def pose_error(end: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """The way from `end` to `target` in m and rad, shape (3 or 6, rows), and its square in m²."""
    away = target[-1] - end[3]
    squared = (away * away).sum(0)
    if len(target) == 1:
        return away, squared
    chords = target[:3] - end[:3]  # unlike the sine below, these do not vanish at half a turn
    squared = squared + (chords * chords).sum((0, 1)) * (_METRES_PER_RADIAN**2 / 2)
    return torch.cat([away, _cross(end[:3], target[:3]).sum(0) / 2]), squared


def _cross(first: Tensor, second: Tensor) -> Tensor:
    """Along axis 1."""
    first, second = torch.cat([first, first], 1), torch.cat([second, second], 1)
    return first[:, 1:4] * second[:, 2:5] - first[:, 2:5] * second[:, 1:4]


def _solve(matrix: Tensor, vector: Tensor, identity: Tensor) -> Tensor:
    return _eliminate(torch.cat([matrix, vector[:, None]], 1), identity)[:, 0]


def _eliminate(table: Tensor, identity: Tensor) -> Tensor:
    """Gauss-Jordan elimination, which needs no pivoting on a matrix that is positive definite."""
    for line in range(len(identity)):
        column, table = table[:, :1], table[:, 1:]
        table = table - (column - identity[:, line : line + 1]) * (table[line] / column[line])
    return table


def solve_definite(matrix: Tensor, right: Tensor) -> Tensor:
    """`matrix⁻¹ @ right`, with rows first, for matrices that are positive definite."""
    if matrix.is_cpu:
        return torch.linalg.solve_ex(matrix, right).result
    # On CUDA torch may choose MAGMA, which cannot be captured.
    identity = torch.eye(matrix.shape[1], device=matrix.device)[..., None]
    return _eliminate(torch.cat([matrix, right], 2).permute(1, 2, 0), identity).permute(2, 0, 1)


def _pose(matrix: np.ndarray, origin: np.ndarray) -> np.ndarray:
    return np.block([[matrix.reshape(3, 3), origin[:, None]], [np.zeros(3), 1]])


def find_frame(data: mujoco.MjData, name: str) -> tuple[int, np.ndarray]:
    """The body of the site or body `name`, and its pose."""
    model = data.model
    names = names_of(model, "site") + names_of(model, "body")
    found, *others = match(name, names, "sites and bodies")
    if others:
        raise InputError(
            f'"{name}" matches several: {", ".join(names[i] for i in (found, *others))}'
        )
    if found < model.nsite:
        return model.site_bodyid[found], _pose(data.site_xmat[found], data.site_xpos[found])
    body = found - model.nsite
    return body, _pose(data.xmat[body], data.xpos[body])


def _path(model: mujoco.MjModel, body: int) -> tuple[list[int], int]:
    """The joints above `body`, and the body that they start from: the world, or one that floats."""
    joints: list[int] = []
    while body:
        own = range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body])
        for joint in own:
            if model.jnt_type[joint] == _JOINT.mjJNT_FREE.value:
                return joints, body
            if model.jnt_type[joint] == _JOINT.mjJNT_BALL.value:
                raise InputError(f"the ball joint {model.joint(joint).name} is on the way to it")
        joints, body = [*own, *joints], model.body_parentid[body]
    return joints, 0
