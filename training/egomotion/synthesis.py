"""View synthesis: one frame redrawn from another, through depth and motion."""

import torch
from torch import Tensor
from torch.nn import functional

from ros2_posenet.geometry.camera import Camera

_MIN_RELATIVE_DEPTH = 0.05
_SSIM_SHARE = 0.85
_SSIM_FLOOR = 0.014  # SSIM's constant C2, for images that are scaled as ours.


def rotation(euler: Tensor) -> Tensor:
    """Return matrices for angles about the fixed x, y and z axes, in that order."""
    cx, cy, cz = euler.cos().unbind(-1)
    sx, sy, sz = euler.sin().unbind(-1)
    entries = [
        *(cy * cz, sx * sy * cz - cx * sz, cx * sy * cz + sx * sz),
        *(cy * sz, sx * sy * sz + cx * cz, cx * sy * sz - sx * cz),
        *(-sy, sx * cy, cx * cy),
    ]
    return torch.stack(entries, -1).unflatten(-1, (3, 3))


def invert(turn: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
    return turn.mT, -(turn.mT @ shift[..., None])[..., 0]


def grid(like: Tensor) -> Tensor:
    """Return (2, H, W): each pixel's place, from -1 to 1 across the image."""
    v, u = ((torch.arange(n, device=like.device) + 0.5) * (2 / n) - 1 for n in like.shape[-2:])
    return torch.stack(torch.meshgrid(u, v, indexing='xy'))


def rigid_flow(view: Camera, inverse_depth: Tensor, turn: Tensor, shift: Tensor) -> Tensor:
    """Return (N, 2, H, W) flow in the units of `grid`, for (N, 1, H, W) inverse depths."""
    focal = inverse_depth.new_tensor([2 * view.fx / view.width, 2 * view.fy / view.height])[:, None]
    principal_point = [(2 * view.cx + 1) / view.width, (2 * view.cy + 1) / view.height]
    centre = inverse_depth.new_tensor(principal_point)
    places = grid(inverse_depth).flatten(1) - (centre[:, None] - 1)
    rays = functional.pad(places / focal, (0, 0, 0, 1), value=1.0)
    moved = turn @ rays + shift[..., None] * inverse_depth.flatten(2)
    projected = focal * moved[:, :2] / moved[:, 2:].clamp(min=_MIN_RELATIVE_DEPTH)
    return (projected - places).unflatten(2, inverse_depth.shape[2:])


def warp(image: Tensor, flow: Tensor) -> Tensor:
    places = (grid(flow) + flow).permute(0, 2, 3, 1)
    return functional.grid_sample(image, places, padding_mode='border', align_corners=False)


def pyramid(images: Tensor, scales: int) -> list[Tensor]:
    """Return (N, C, H, W) at a half, a quarter and so on."""
    return [images := functional.avg_pool2d(images, 2) for _ in range(scales)]


def dissimilarity(first: Tensor, second: Tensor) -> Tensor:
    """GeoNet's measure: a blend of structural dissimilarity and the difference, per pixel."""
    a = first.mean(1, keepdim=True)
    b = second.mean(1, keepdim=True)
    moments = functional.avg_pool2d(torch.cat([a, b, a * a + b * b, a * b], 1), 3, 1, 1)
    mean_a, mean_b, squares, product = moments.chunk(4, 1)
    covariance = product - mean_a * mean_b
    variances = squares - mean_a**2 - mean_b**2
    ssim = (2 * covariance + _SSIM_FLOOR) / (variances + _SSIM_FLOOR)
    difference = (first - second).abs().mean(1, keepdim=True)
    return _SSIM_SHARE * (1 - ssim) / 2 + (1 - _SSIM_SHARE) * difference


def curvature(field: Tensor) -> Tensor:
    return sum(field.diff(2, axis).abs().mean() for axis in (2, 3)) + field.new_zeros(())


def roughness(field: Tensor, image: Tensor) -> Tensor:
    """Penalise a field's gradient, except where the image has an edge."""
    total = field.new_zeros(())
    for axis in (2, 3):
        edge = image.diff(1, axis).abs().mean(1, keepdim=True)
        total = total + (field.diff(1, axis).abs() * (-edge).exp()).mean()
    return total
