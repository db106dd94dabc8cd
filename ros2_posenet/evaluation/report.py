"""The HTML report of an evaluation."""

from pathlib import Path

import numpy as np

from ros2_posenet.data.labelled_set import Reason
from ros2_posenet.evaluation import plots
from ros2_posenet.evaluation.metrics import (
    AXES,
    UNITS,
    WRONG_DEG,
    WRONG_MM,
    cell,
    headline,
    six_axes,
)
from ros2_posenet.evaluation.scoring import Evaluation
from ros2_posenet.localization.answers import Answers
from ros2_posenet.reporting.drawing import overlay
from ros2_posenet.reporting.page import Report
from ros2_posenet.util.arrays import Array, norm

EVALUATION_FILES = ('report.html', 'metrics.json', 'vision.tum', 'fused.tum')
_MAX_PAUSE_S = 5.0  # In plots over time, a pause between recordings is cut to this.
_WORST_FRAMES = 6
_MM_PER_DEG = 10.0  # Weighs rotation against position, in choosing those.


def write_evaluation(evaluation: Evaluation, folder: Path, subject: str) -> None:
    """Write report.html, metrics.json and the TUM files."""
    evaluation.write_tables(folder)
    report = Report('Valve pose: evaluation')
    report.text(f'{subject} Scored against {evaluation.truth_name}.')
    for caveat in evaluation.caveats:
        report.warning(caveat)
    _headline(report, evaluation)
    _shares(report, evaluation)
    _six_axes(report, evaluation)
    if methods := _methods(evaluation):
        _figures(report, evaluation, list(methods.values()))
        report.heading('The worst frames')
        report.text('The worst pose in each sixth of the set. x is red, y green and z blue.')
        for name in (name for name in methods if not name.startswith('vision')):
            report.gallery(_worst(evaluation, evaluation.answers[name], methods[name]))
    report.write(folder / 'report.html')


def _methods(evaluation: Evaluation) -> dict[str, plots.Method]:
    """Return those that have a pose to plot."""
    methods = {}
    for name, score in evaluation.scores.items():
        if score.estimate.valid.any():
            assert score.covariance is not None
            variances = score.covariance.diagonal(0, 1, 2).reshape(-1, 2, 3).sum(2)
            expected = np.sqrt(variances) * (1e3, 180 / np.pi)
            title = evaluation.titles.get(name, name)
            methods[name] = plots.Method(title, score.errors, score.nees, expected)
    return methods


def _headline(report: Report, evaluation: Evaluation) -> None:
    report.table(headline(evaluation.titled))
    report.text(
        'A frame without a pose ranks above every error in medians and percentiles. '
        f'A pose is wrong when it is over {WRONG_MM:g} mm or {WRONG_DEG:g} degrees off.'
    )
    for verdict in evaluation.verdicts:
        report.text(verdict)


def _shares(report: Report, evaluation: Evaluation) -> None:
    summaries = evaluation.titled.values()
    inside = 'Truth inside the 95% ellipsoid'
    if evaluation.truth_is_labels and evaluation.truth_covariance is not None:
        inside += ", with the labels' noise"
    keys = {
        'Position error under 10% of the range': 'position_within_10_percent',
        'Rotation error under 10% of the angle': 'rotation_within_10_percent',
        inside: 'inside_95_ellipsoid',
    }
    rows = [['Frames', *evaluation.titled]]
    for title, key in keys.items():
        shares = (summary[key] for summary in summaries)
        rows.append([title, *('-' if share is None else f'{share:.1%}' for share in shares)])
    for reason in sorted({reason for summary in summaries for reason in summary['misses']}):
        counts = (summary['misses'].get(reason, 0) for summary in summaries)
        rows.append([f'No pose: {reason}', *counts])
    report.table(rows)


def _six_axes(report: Report, evaluation: Evaluation) -> None:
    report.heading('Six axes')
    report.text('Truth less estimate, for a camera that looks along x, with y right and z down.')
    statistics = {'median': 'median size', 'mean': 'mean', 'rms': 'RMS'}
    rows = [['', *(f'{axis} ({unit})' for axis, unit in zip(AXES, UNITS, strict=True))]]
    for key, title in statistics.items():
        for name, summary in evaluation.titled.items():
            cells = (cell(axis[key]) for axis in summary['axes'].values())
            rows.append([f'{title}: {name}', *cells])
    report.table(rows)


def _figures(report: Report, evaluation: Evaluation, methods: list[plots.Method]) -> None:
    truth = evaluation.scored_truth
    step_s = (np.diff(evaluation.data.capture_ns) / 1e9).clip(0, _MAX_PAUSE_S)
    seconds = np.r_[0, step_s.cumsum()][evaluation.scored]
    axes = six_axes(truth)
    report.heading('Errors')
    figure = plots.distributions(methods, norm(truth.xyz))
    report.figure(figure, 'Histograms of the errors, and errors against range')
    report.heading('Over time')
    figure = plots.over_time(methods, axes, seconds)
    report.figure(figure, 'The six axes over time, and their errors')
    report.heading('True against predicted')
    report.figure(plots.against_truth(methods, axes), 'Each axis as predicted, against the truth')
    report.heading('Is the covariance right?')
    report.text(
        'On the left, a curve below the diagonal is overconfident, and one above it cautious. On '
        'the right, errors should scatter about the line or below it. Where the truth is the '
        "labels, and the set records their noise, that is added to each pose's covariance."
    )
    report.figure(plots.calibration(methods), 'Claimed against real coverage and errors')


def _worst(
    evaluation: Evaluation, answers: Answers, method: plots.Method
) -> list[tuple[Array, str]]:
    data = evaluation.data
    errors = method.errors
    index = np.flatnonzero(evaluation.scored)
    badness = np.nan_to_num(errors.position_mm + _MM_PER_DEG * errors.rotation_deg, nan=-1)
    pictures = []
    for part in np.array_split(np.arange(len(index)), min(_WORST_FRAMES, len(index))):
        worst = part[badness[part].argmax()]
        frame = int(index[worst])
        if badness[worst] >= 0 and data.reason[frame] != Reason.CORRUPT_IMAGE:
            camera = data.segment_of(frame).camera
            picture = overlay(data.picture(frame, camera), camera.working(), answers.poses[frame])
            sizes = f'{errors.position_mm[worst]:.2f} mm, {errors.rotation_deg[worst]:.3f}°'
            pictures.append((picture, f'{method.title}, frame {frame}: {sizes}'))
    return pictures
