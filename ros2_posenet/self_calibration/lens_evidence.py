"""What one frame tells of the lens, and how its pose depends on the lens.

The frame's pixels are linearised over the pose p, the error m of readout time times twist, and the
lens l of geometry.lens. With n = (p, m), the normal equations are

    | A   B | | dn |   | a |
    | B'  C | | dl | = | c |

Eliminating n leaves the information C - B' A^-1 B about the lens, and dn = A^-1 (a - B dl).
"""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.geometry import lens
from ros2_posenet.geometry.pose import Pose, skew
from ros2_posenet.geometry.shutter import row_shares
from ros2_posenet.localization.motion import Twist
from ros2_posenet.localization.results import Correspondences
from ros2_posenet.util.arrays import Array

_POSE = slice(6)
_SHUTTER = slice(6, 12)
_OWN = slice(12)
_LENS = slice(12, 21)
_RESIDUAL = 21
_FITTED = np.r_[_POSE, _LENS]
_LEAST_VARIANCE = 0.1  # Of the residuals, in units of their claimed noise.
_RIDGE = 1e-2  # Holds a number that the frame tells nothing of.


@dataclass(frozen=True, eq=False)
class Evidence:
    """All is for a change of the lens from the one that the frame was fitted with."""

    information: Array  # (9, 9)
    gradient: Array  # (9,), of the log likelihood.
    pose_step: Array  # (6,): what the better twist changes.
    pose_jacobian: Array  # (6, 9)
    shutter_covariance: Array  # (6, 6): what the doubt in the twist adds to the pose's.


def weigh(
    matches: Correspondences,
    camera_from_valve: Pose,
    twist: Twist,
    readout_rms_s: float,
    effective_count: float,
) -> Evidence:
    """The frame counts for `effective_count` coordinates at most, since its points err alike."""
    rows = _linearise(matches, camera_from_valve, twist.mean)
    normal = rows @ rows.T
    count = rows.shape[1]
    normal /= _variance(normal, count) * (1 + count / effective_count)
    own = normal[_OWN, _OWN] + _RIDGE * np.eye(12)
    own[_SHUTTER, _SHUTTER] += np.linalg.inv(twist.covariance) / (readout_rms_s**2 + 1e-12)
    covariance = np.linalg.inv(own)
    solved = covariance @ normal[_OWN, _OWN.stop :]
    left = normal[_LENS, _OWN.stop :] - normal[_LENS, _OWN] @ solved
    shutter = covariance[_POSE, _POSE] - np.linalg.inv(own[_POSE, _POSE])
    return Evidence(left[:, :-1], left[:, -1], solved[_POSE, -1], -solved[_POSE, :-1], shutter)


def _variance(normal: Array, count: int) -> float:
    """Return the residuals' variance under the lens that suits this frame best."""
    gradient = normal[_FITTED, _RESIDUAL]
    fitted = normal[_FITTED][:, _FITTED] + _RIDGE * np.eye(len(_FITTED))
    left = normal[_RESIDUAL, _RESIDUAL] - gradient @ np.linalg.solve(fitted, gradient)
    return max(left / max(count - len(_FITTED), 1), _LEAST_VARIANCE)


def _linearise(matches: Correspondences, pose: Pose, twist: Array) -> Array:
    """Return the whitened Jacobian, with a row for each unknown and a last for the residual."""
    camera = matches.camera
    shares = row_shares(matches.camera, matches.pixels)
    a, b, c = turned = pose.rotation @ matches.points.T
    velocity = twist[:3, None] + skew(twist[3:]) @ turned
    in_camera = turned + pose.xyz[:, None] + velocity * (camera.readout_s * shares)
    depth = np.maximum(in_camera[2], 1e-6)
    x, y = in_camera[:2] / depth
    pixels, by_ray, by_lens = lens.linearise(camera, x, y)
    rows = np.empty((_RESIDUAL + 1, 2, len(x)))
    rows[:2] = by_x, by_y = by_ray / depth
    rows[2] = by_z = -x * by_x - y * by_y
    rows[3:6] = b * by_z - c * by_y, c * by_x - a * by_z, a * by_y - b * by_x
    rows[_SHUTTER] = rows[_POSE] * shares
    rows[_LENS][: lens.READOUT] = by_lens
    rows[_LENS][lens.READOUT] = np.tensordot(twist, rows[_SHUTTER], 1)
    rows[_RESIDUAL] = matches.pixels.T - pixels
    rows /= matches.sigma_px
    if matches.across is None:
        return rows.reshape(len(rows), -1)
    return (rows * matches.across.T).sum(1)
