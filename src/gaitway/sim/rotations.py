"""Rotations of batches. Quaternions are wxyz."""

import torch
from torch import Tensor


def _products_to_matrix() -> Tensor:
    """Each entry of a rotation matrix, as a combination of the 16 products of two components."""
    table = torch.zeros(3, 3, 4, 4)
    for i, j, k in (0, 1, 2), (1, 2, 0), (2, 0, 1):
        table[i, i] = torch.diag(torch.tensor([1.0, *(1.0 if n == i else -1.0 for n in range(3))]))
        table[i, j, i + 1, j + 1] = table[j, i, i + 1, j + 1] = 2
        table[i, j, 0, k + 1], table[j, i, 0, k + 1] = -2, 2
    return table.view(9, 16)


_TABLES = {torch.device("cpu"): _products_to_matrix()}  # made now, and never during an export


def product(first: Tensor, second: Tensor) -> Tensor:
    """`first @ second`, for small matrices. A GPU's own has 3 digits if a learner allows TF32."""
    if first.is_cpu:
        return first @ second if first.dim() > 2 else first.mm(second)
    return (first[..., None] * second[..., None, :, :]).sum(-2)


def quat_to_matrix(quat: Tensor) -> Tensor:
    """Shape (N, 3, 3), from unit quaternions of shape (N, 4)."""
    parts = quat.T
    products = (parts.unsqueeze(1) * parts).reshape(16, -1)
    if quat.device not in _TABLES:
        _TABLES[quat.device] = _products_to_matrix().to(quat.device)
    return product(_TABLES[quat.device], products).view(3, 3, -1).permute(2, 0, 1)


def rotate(matrix: Tensor, vector: Tensor) -> Tensor:
    """From the rotated frame to the world's."""
    return (matrix * vector[:, None, :]).sum(2)


def unrotate(matrix: Tensor, vector: Tensor) -> Tensor:
    """From the world's frame to the rotated one."""
    return (matrix.permute(1, 2, 0) * vector.T.unsqueeze(1)).sum(0).T


def turn_about_z(quat: Tensor, angle: Tensor) -> Tensor:
    """`quat`, then a turn of `angle` radians about the world's vertical."""
    w, x, y, z = quat.unbind(-1)
    half = angle[:, None] / 2
    return half.cos() * quat + half.sin() * torch.stack([-z, -y, x, w], -1)


def euler_to_quat(angles: Tensor) -> Tensor:
    """From intrinsic XYZ angles of shape (N, 3): the rotation Rx Ry Rz."""
    (cx, cy, cz), (sx, sy, sz) = (angles / 2).cos().unbind(1), (angles / 2).sin().unbind(1)
    parts = (cx * cy * cz - sx * sy * sz, sx * cy * cz + cx * sy * sz)
    return torch.stack([*parts, cx * sy * cz - sx * cy * sz, cx * cy * sz + sx * sy * cz], 1)


def angle_between(first: Tensor, second: Tensor) -> Tensor:
    """In radians, between the orientations of unit quaternions."""
    return 2 * (first * second).sum(1).abs().clamp(max=1).acos()
