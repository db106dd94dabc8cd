"""The HTML report of an evaluation."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ros2_posenet.core.arrays import Array, norm, spread
from ros2_posenet.core.drawing import overlay
from ros2_posenet.core.report import Report, new_figure
from ros2_posenet.data.labelled_set import Reason
from ros2_posenet.evaluation.metrics import AXES, UNITS, Errors, cell, headline, six_axes
from ros2_posenet.evaluation.scoring import Evaluation

_MOST_DOTS = 6000


def write_evaluation(evaluation: Evaluation, folder: Path, subject: str) -> None:
    """Write report.html, metrics.json and the TUM files."""
    evaluation.write_tables(folder)
    report = Report('Valve pose: evaluation')
    report.text(f'{subject} Scored against {evaluation.truth_name}.')
    for caveat in evaluation.caveats:
        report.warning(caveat)
    _tables(report, evaluation)
    index = np.flatnonzero(evaluation.scored)
    errors = {
        name: Errors.between(answers.poses[index], evaluation.truth[index])
        for name, answers in evaluation.answers.items()
        if answers.poses.valid[index].any()
    }
    if errors:
        _distributions(report, errors, norm(evaluation.truth.xyz[index]))
        _over_time(report, evaluation, errors, index)
        name = list(errors)[-1]
        _worst(report, evaluation, name, errors[name], index)
    report.write(folder / 'report.html')


def _tables(report: Report, evaluation: Evaluation) -> None:
    summaries = evaluation.summaries
    report.table(headline(summaries))
    report.text(
        'A frame without a pose ranks above every error in medians and percentiles. '
        'A pose is wrong when it is over 50 mm or 5 degrees off.'
    )
    shares = {
        'Position error under 10% of the range': 'position_within_10_percent',
        'Rotation error under 10% of the angle': 'rotation_within_10_percent',
        'Truth inside the 95% ellipsoid': 'inside_95_ellipsoid',
    }
    rows = [
        [title, *('-' if s[key] is None else f'{s[key]:.1%}' for s in summaries.values())]
        for title, key in shares.items()
    ]
    for reason in sorted({reason for s in summaries.values() for reason in s['misses']}):
        rows.append(
            [f'No pose: {reason}', *(s['misses'].get(reason, 0) for s in summaries.values())]
        )
    report.table([['Frames', *summaries], *rows])

    report.heading('Six axes')
    report.text('Truth less estimate, for a camera that looks along x, with y right and z down.')
    kinds = {'median': 'median size', 'mean': 'mean', 'rms': 'RMS'}
    rows = [['', *(f'{name}: {title}' for name in summaries for title in kinds.values())]]
    for axis, unit in zip(AXES, UNITS, strict=True):
        values = (s['axes'][f'{axis}_{unit}'][kind] for s in summaries.values() for kind in kinds)
        rows.append([f'{axis} ({unit})', *map(cell, values)])
    report.table(rows)


def _distributions(report: Report, errors: dict[str, Errors], range_m: Array) -> None:
    figure, axes = new_figure(2, 2, 6)
    some = spread(len(range_m), _MOST_DOTS)
    for column, (field, label) in enumerate(
        [('position_mm', 'position error (mm)'), ('rotation_deg', 'rotation error (deg)')]
    ):
        series = {name: np.maximum(getattr(e, field), 1e-4) for name, e in errors.items()}
        every = np.concatenate(list(series.values()))
        bins = np.geomspace(0.9 * np.nanmin(every), 1.1 * np.nanmax(every), 50)
        for name, values in series.items():
            axes[column].hist(values[np.isfinite(values)], bins, alpha=0.55, label=name)
            axes[column + 2].plot(range_m[some], values[some], '.', markersize=3, alpha=0.6)
        axes[column].set(xscale='log', xlabel=label, ylabel='frames')
        axes[column + 2].set(yscale='log', xlabel='range (m)', ylabel=label)
    axes[0].legend()
    report.heading('Errors')
    report.figure(figure, 'Histograms of the errors, and errors against range')


def _over_time(
    report: Report, evaluation: Evaluation, errors: dict[str, Errors], index: Array
) -> None:
    some = spread(len(index), _MOST_DOTS)
    # The pauses between recordings are cut short.
    step_s = (np.diff(evaluation.data.capture_ns) / 1e9).clip(0, 5)
    seconds, frames = np.r_[0, step_s.cumsum()][index[some]], index[some]
    figure, axes = new_figure(6, 2, 11, sharex=True)
    truth = six_axes(evaluation.truth[frames])
    for row, (axis, unit) in enumerate(zip(AXES, UNITS, strict=True)):
        value, error = axes[2 * row : 2 * row + 2]
        value.plot(seconds, truth[:, row], '.', color='0.75', markersize=6, label='truth')
        for name, each in errors.items():
            missed = each.axes[some, row]
            value.plot(seconds, truth[:, row] - missed, '.', markersize=1.5, label=name)
            error.plot(seconds, missed, '.', markersize=2)
        value.set_ylabel(f'{axis} ({unit})')
        error.set_ylabel(f'error ({unit})')
    axes[0].legend(markerscale=2, ncols=4, loc='lower left', bbox_to_anchor=(0, 1), frameon=False)
    for plot in axes[-2:]:
        plot.set_xlabel('time (s)')
    report.heading('Over time')
    report.figure(figure, 'The six axes over time, and their errors')


def _worst(report: Report, evaluation: Evaluation, name: str, errors: Errors, index: Array) -> None:
    badness = np.nan_to_num(errors.position_mm + 10 * errors.rotation_deg, nan=-1)
    pictures = []
    for part in np.array_split(np.arange(len(index)), min(6, len(index))):
        if badness[at := part[badness[part].argmax()]] < 0:
            continue
        frame, answers = int(index[at]), evaluation.answers[name]
        camera = evaluation.data.take_of(frame).camera
        if evaluation.data.reason[frame] != Reason.CORRUPT_IMAGE:
            image = evaluation.data.picture(frame, camera)
            text = f'Frame {frame}: {errors.position_mm[at]:.2f} mm, {errors.rotation_deg[at]:.3f}°'
            pictures.append((overlay(image, camera.working(), answers.poses[frame]), text))
    report.heading('The worst frames')
    report.text(f'The worst {name} pose in each sixth of the set. x is red, y green and z blue.')
    report.gallery(pictures)
