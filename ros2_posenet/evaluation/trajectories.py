"""Errors of whole trajectories, as evo defines them, and their report."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.reporting.page import Report, new_figure, plain_label
from ros2_posenet.util.arrays import Array, evenly_spaced, norm
from ros2_posenet.util.errors import DataError

_SAME_TIME_S = 0.01
_MIN_POSES = 3
_MAX_DOTS = 5000
_APE = {'raw': 'raw', 'scaled': 'scale-corrected', 'sim3': 'Sim(3)'}


def align(estimate: Array, reference: Array) -> dict[str, Array]:
    """Return positions as given, scaled, moved rigidly, and both (Umeyama, 1991)."""
    centre = reference.mean(0)
    source = estimate - estimate.mean(0)
    target = reference - centre
    with warnings.catch_warnings():
        warnings.simplefilter('ignore')  # On a straight path, any roll about it will do.
        rotated = Rotation.align_vectors(target, source)[0].apply(source)
    scale = (rotated * target).sum() / max((source**2).sum(), 1e-30)
    return {
        'raw': estimate,
        'scaled': scale * estimate,
        'rigid': rotated + centre,
        'sim3': scale * rotated + centre,
    }


@dataclass(frozen=True, eq=False)
class Pairing:
    """The positions of an estimate, aligned in each way, and the reference's at the same times."""

    stamp_ns: Array
    aligned: dict[str, Array]
    reference: Array

    @staticmethod
    def of(estimate: Trajectory, reference: Trajectory, name: str = 'the estimate') -> Pairing:
        truth = reference.nearest(estimate.stamp_ns, _SAME_TIME_S)
        both = truth.valid & estimate.poses.valid
        if both.sum() < _MIN_POSES:
            raise DataError(
                f'Only {both.sum()} poses of {name} are within 10 ms of a pose of the reference. '
                'Give trajectories of the same run, on the same clock, in seconds.'
            )
        true_xyz = truth.xyz[both]
        return Pairing(estimate.stamp_ns[both], align(estimate.poses.xyz[both], true_xyz), true_xyz)

    def score(self) -> dict[str, Any]:
        """Compare positions, in metres. The ATE is the RMSE after a rigid alignment."""
        statistics = {}
        for kind, xyz in self.aligned.items():
            errors = norm(xyz - self.reference)
            rmse = np.sqrt(np.mean(errors**2))
            statistics[kind] = {'mean': errors.mean(), 'std': errors.std(), 'rmse': rmse}
        ate = statistics.pop('rigid')['rmse']
        return {'poses': len(self.stamp_ns), 'ate': ate, 'ape': statistics}


def write_comparison(
    estimates: dict[str, Trajectory], reference: Trajectory, folder: Path
) -> list[list[str]]:
    """Write report.html and metrics.json, and return the table."""
    pairings = {name: Pairing.of(each, reference, name) for name, each in estimates.items()}
    scores = {name: pairing.score() for name, pairing in pairings.items()}
    (folder / 'metrics.json').write_text(json.dumps(scores, indent=1) + '\n')
    rows = [['RMSE in metres', 'poses', 'ATE', *(f'APE, {title}' for title in _APE.values())]]
    for name, score in scores.items():
        errors = [score['ate'], *(score['ape'][kind]['rmse'] for kind in _APE)]
        rows.append([name, str(score['poses']), *(f'{error:.4f}' for error in errors)])
    report = Report('Trajectories')
    report.table(rows)
    report.text('The ATE follows a rigid alignment. The plots follow a Sim(3) alignment.')
    _plot(report, pairings, reference)
    report.write(folder / 'report.html')
    return rows


def _plot(report: Report, pairings: dict[str, Pairing], reference: Trajectory) -> None:
    plan, planes = new_figure(1, 2, 4.5)
    course, axes = new_figure(3, 1, 7, sharex=True)
    curves = {'reference': (reference.stamp_ns, reference.poses.xyz)}
    curves |= {name: (each.stamp_ns, each.aligned['sim3']) for name, each in pairings.items()}
    widest, *others = np.argsort(-np.nanstd(reference.poses.xyz, 0))
    for number, (name, (stamp_ns, xyz)) in enumerate(curves.items()):
        shown = evenly_spaced(len(xyz), _MAX_DOTS)
        style = {'label': plain_label(name), **({} if number else {'color': '0.6', 'lw': 3})}
        for plot, other in zip(planes, others, strict=True):
            plot.plot(xyz[shown, widest], xyz[shown, other], **style)
            plot.set(xlabel=f'{"xyz"[widest]} (m)', ylabel=f'{"xyz"[other]} (m)')
            plot.set_aspect('equal', 'datalim')
        for axis, plot in enumerate(axes):
            plot.plot((stamp_ns[shown] - reference.stamp_ns[0]) / 1e9, xyz[shown, axis], **style)
            plot.set_ylabel(f'{"xyz"[axis]} (m)')
    planes[0].legend()
    axes[-1].set_xlabel('time (s)')
    report.figure(plan, 'The trajectories, from two sides')
    report.figure(course, 'The three coordinates over time')
