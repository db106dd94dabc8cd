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
_APE = {'raw': 'raw', 'scaled': 'scale-corrected', 'sim3': 'Sim(3)'}


def align(estimate: Array, reference: Array) -> dict[str, Array]:
    """Return positions as given, scaled, moved rigidly, and both (Umeyama, 1991)."""
    ours = estimate - estimate.mean(0)
    theirs = reference - reference.mean(0)
    with warnings.catch_warnings():
        warnings.simplefilter('ignore')  # On a straight path, any roll about it will do.
        turned = Rotation.align_vectors(theirs, ours)[0].apply(ours)
    scale = (turned * theirs).sum() / max((ours**2).sum(), 1e-30)
    return {
        'raw': estimate,
        'scaled': scale * estimate,
        'rigid': turned + reference.mean(0),
        'sim3': scale * turned + reference.mean(0),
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
        if (both := truth.valid & estimate.poses.valid).sum() < 3:
            raise DataError(
                f'Only {both.sum()} poses of {name} are within 10 ms of a pose of the reference. '
                'Give trajectories of the same run, on the same clock, in seconds.'
            )
        theirs = truth.xyz[both]
        return Pairing(estimate.stamp_ns[both], align(estimate.poses.xyz[both], theirs), theirs)

    def score(self) -> dict[str, Any]:
        """Compare positions, in metres. The ATE is the RMSE after a rigid alignment."""
        errors = {kind: norm(moved - self.reference) for kind, moved in self.aligned.items()}
        statistics = {
            kind: {'mean': e.mean(), 'std': e.std(), 'rmse': np.sqrt(np.mean(e**2))}
            for kind, e in errors.items()
        }
        ate = statistics.pop('rigid')['rmse']
        return {'poses': len(self.stamp_ns), 'ate': ate, 'ape': statistics}


def write_comparison(
    estimates: dict[str, Trajectory], reference: Trajectory, folder: Path
) -> list[list[str]]:
    """Write report.html and metrics.json, and return the table."""
    pairings = {name: Pairing.of(each, reference, name) for name, each in estimates.items()}
    scores = {name: pairing.score() for name, pairing in pairings.items()}
    (folder / 'metrics.json').write_text(json.dumps(scores, indent=1) + '\n')
    rows = [['RMSE in metres', 'poses', 'ATE', *(f'APE, {title}' for title in _APE.values())]] + [
        [name, str(s['poses']), f'{s["ate"]:.4f}', *(f'{s["ape"][k]["rmse"]:.4f}' for k in _APE)]
        for name, s in scores.items()
    ]
    report = Report('Trajectories')
    report.table(rows)
    report.text('The ATE follows a rigid alignment. The plots follow a Sim(3) alignment.')
    (plan, planes) = new_figure(1, 2, 4.5)
    (course, axes) = new_figure(3, 1, 7, sharex=True)
    curves = {'reference': (reference.stamp_ns, reference.poses.xyz)}
    curves |= {name: (each.stamp_ns, each.aligned['sim3']) for name, each in pairings.items()}
    widest, *others = np.argsort(-np.nanstd(reference.poses.xyz, 0))
    for number, (name, (stamp_ns, xyz)) in enumerate(curves.items()):
        some = evenly_spaced(len(xyz), 5000)
        style = {'label': plain_label(name), **({} if number else {'color': '0.6', 'lw': 3})}
        for plot, other in zip(planes, others, strict=True):
            plot.plot(xyz[some, widest], xyz[some, other], **style)
            plot.set(xlabel=f'{"xyz"[widest]} (m)', ylabel=f'{"xyz"[other]} (m)')
            plot.set_aspect('equal', 'datalim')
        for axis, plot in enumerate(axes):
            plot.plot((stamp_ns[some] - reference.stamp_ns[0]) / 1e9, xyz[some, axis], **style)
            plot.set_ylabel(f'{"xyz"[axis]} (m)')
    planes[0].legend()
    axes[-1].set_xlabel('time (s)')
    report.figure(plan, 'The trajectories, from two sides')
    report.figure(course, 'The three coordinates over time')
    report.write(folder / 'report.html')
    return rows
