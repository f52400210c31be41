"""Rotations of batches. Quaternions are wxyz."""

from functools import cache

import torch
from torch import Tensor


@cache
def _products_to_matrix(device: torch.device) -> Tensor:
    """Each entry of a rotation matrix, as a combination of the 16 products of two components."""
    table = torch.zeros(3, 3, 4, 4)
    for i, j, k in (0, 1, 2), (1, 2, 0), (2, 0, 1):
        table[i, i] = torch.diag(torch.tensor([1.0, *(1.0 if n == i else -1.0 for n in range(3))]))
        table[i, j, i + 1, j + 1] = table[j, i, i + 1, j + 1] = 2
        table[i, j, 0, k + 1], table[j, i, 0, k + 1] = -2, 2
    return table.view(9, 16).to(device)


def quat_to_matrix(quat: Tensor) -> Tensor:
    """Shape (N, 3, 3), from unit quaternions of shape (N, 4)."""
    parts = quat.T
    products = (parts.unsqueeze(1) * parts).reshape(16, -1)
    return _products_to_matrix(quat.device).mm(products).view(3, 3, -1).permute(2, 0, 1)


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
