"""The four measures of the thesis's chapter 7, with frames that lack a pose counted as misses."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ros2_posenet.geometry.covariance import CHI2_95, chi_square
from ros2_posenet.geometry.pose import FORWARD_FROM_OPTICAL, Pose, log_rotation
from ros2_posenet.util.arrays import Array, norm

AXES = ('surge', 'sway', 'heave', 'roll', 'pitch', 'yaw')
UNITS = ('mm',) * 3 + ('deg',) * 3
WRONG_MM = 50.0
WRONG_DEG = 5.0
_CLOSE_SHARE = 0.1  # Of the range, or of the angle.


def six_axes(camera_from_valve: Pose) -> Array:
    """Return millimetres and z-y-x Euler angles in degrees, for an x-forward camera."""
    pose = FORWARD_FROM_OPTICAL @ camera_from_valve
    r = pose.rotation
    roll = np.arctan2(r[:, 2, 1], r[:, 2, 2])
    pitch = -np.arcsin(r[:, 2, 0].clip(-1, 1))
    yaw = np.arctan2(r[:, 1, 0], r[:, 0, 0])
    return np.c_[1e3 * pose.xyz, np.degrees([roll, pitch, yaw]).T]


@dataclass(frozen=True, eq=False)
class Errors:
    """One row a frame; NaN where there is no pose."""

    position_mm: Array  # Equation 7.1.
    rotation_deg: Array  # Equations 7.2 and 7.3, with the inverse that 7.2 omits.
    axes: Array  # Equation 7.4: truth less estimate.
    position_share: Array  # Equation 7.5.
    rotation_share: Array

    @staticmethod
    def between(estimate: Pose, truth: Pose) -> Errors:
        metres, degrees = estimate.distance(truth)
        axes = six_axes(truth) - six_axes(estimate)
        axes[:, 3:] = (axes[:, 3:] + 180) % 360 - 180
        angle_deg = np.degrees(norm(log_rotation((FORWARD_FROM_OPTICAL @ truth).rotation)))
        return Errors(
            position_mm=1e3 * metres,
            rotation_deg=degrees,
            axes=axes,
            position_share=metres / np.maximum(norm(truth.xyz), 1e-12),
            rotation_share=degrees / np.maximum(angle_deg, 1e-12),
        )


@dataclass(frozen=True, eq=False)
class Score:
    """Poses against the truth, in frames that all have a true pose."""

    estimate: Pose
    truth: Pose
    covariance: Array | None = None  # Of their difference.

    @cached_property
    def errors(self) -> Errors:
        return Errors.between(self.estimate, self.truth)

    @cached_property
    def deltas(self) -> Array:
        """(N, 6): the estimate less the truth, as Pose.plus takes it."""
        return self.estimate.minus(self.truth)

    @cached_property
    def nees(self) -> Array:
        """The normalised estimation error squared. NaN without a pose or a covariance."""
        nees = np.full(len(self.truth), np.nan)
        found = self.estimate.valid
        if self.covariance is not None and found.any():
            nees[found] = chi_square(self.deltas[found], self.covariance[found])
        return nees

    def summary(self) -> dict[str, Any]:
        """docs/formats.md explains the keys."""
        errors = self.errors
        found = self.estimate.valid
        frames = max(len(self.truth), 1)
        wrong = (errors.position_mm > WRONG_MM) | (errors.rotation_deg > WRONG_DEG)
        inside = None
        if self.covariance is not None and found.any():
            inside = float((self.nees[found] < CHI2_95).mean())
        return {
            'frames': len(self.truth),
            'found': int(found.sum()),
            'wrong': int(wrong.sum()),
            'position_mm': _statistics(errors.position_mm),
            'rotation_deg': _statistics(errors.rotation_deg),
            'axes': {
                f'{axis}_{unit}': _statistics(column)
                for axis, unit, column in zip(AXES, UNITS, errors.axes.T, strict=True)
            },
            'position_within_10_percent': int((errors.position_share < _CLOSE_SHARE).sum())
            / frames,
            'rotation_within_10_percent': int((errors.rotation_share < _CLOSE_SHARE).sum())
            / frames,
            'inside_95_ellipsoid': inside,
        }


def _number(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None


def _statistics(errors: Array) -> dict[str, float | None]:
    """Quantiles rank a miss above every error, and are None if they land on one."""
    found = errors[np.isfinite(errors)]
    if not len(found):
        return dict.fromkeys(('median', 'p95', 'mean', 'rms', 'max'))
    ranked = np.where(np.isfinite(errors), np.abs(errors), np.inf)
    return {
        'median': _number(np.median(ranked)),
        'p95': _number(np.quantile(ranked, 0.95, method='inverted_cdf')),
        'mean': float(found.mean()),
        'rms': float(np.sqrt(np.mean(found**2))),
        'max': float(np.abs(found).max()),
    }


def summarise(estimate: Pose, truth: Pose, covariance: Array | None = None) -> dict[str, Any]:
    """Score frames, all of which have a true pose."""
    return Score(estimate, truth, covariance).summary()


def cell(value: float | None, digits: int = 3) -> str:
    return 'miss' if value is None else f'{value:.{digits}f}'


def headline(summaries: dict[str, dict[str, Any]]) -> list[list[str]]:
    """Return a table with a row for each method."""
    rows = [['', 'with a pose', 'wrong', 'median mm', '95% mm', 'median deg', '95% deg']]
    for name, summary in summaries.items():
        row = [name, f'{summary["found"]}/{summary["frames"]}', str(summary['wrong'])]
        for kind in ('position_mm', 'rotation_deg'):
            row += [cell(summary[kind]['median']), cell(summary[kind]['p95'])]
        rows.append(row)
    return rows
