"""The HTML report of an evaluation."""

from pathlib import Path

import numpy as np

from ros2_posenet.data.labelled_set import Reason
from ros2_posenet.evaluation import plots
from ros2_posenet.evaluation.metrics import AXES, UNITS, Errors, cell, headline, six_axes
from ros2_posenet.evaluation.scoring import Evaluation
from ros2_posenet.geometry.covariance import chi_square
from ros2_posenet.localization.answers import Answers
from ros2_posenet.reporting.drawing import overlay
from ros2_posenet.reporting.page import Report
from ros2_posenet.util.arrays import Array, norm

EVALUATION_FILES = ('report.html', 'metrics.json', 'vision.tum', 'fused.tum')


def write_evaluation(evaluation: Evaluation, folder: Path, subject: str) -> None:
    """Write report.html, metrics.json and the TUM files."""
    evaluation.write_tables(folder)
    report = Report('Valve pose: evaluation')
    report.text(f'{subject} Scored against {evaluation.truth_name}.')
    for caveat in evaluation.caveats:
        report.warning(caveat)
    _tables(report, evaluation)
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
    truth = evaluation.truth[evaluation.scored]
    for name, answers in evaluation.answers.items():
        poses = answers.poses[evaluation.scored]
        covariance = evaluation.miss_covariance(name)
        if (found := poses.valid).any():
            chi2 = np.full(len(truth), np.nan)
            chi2[found] = chi_square(poses.minus(truth)[found], covariance[found])
            variances = covariance.diagonal(0, 1, 2).reshape(-1, 2, 3).sum(2)
            expected = np.sqrt(variances) * (1e3, 180 / np.pi)
            title = evaluation.titles.get(name, name)
            methods[name] = plots.Method(title, Errors.between(poses, truth), chi2, expected)
    return methods


def _tables(report: Report, evaluation: Evaluation) -> None:
    summaries = evaluation.titled
    report.table(headline(summaries))
    report.text(
        'A frame without a pose ranks above every error in medians and percentiles. '
        'A pose is wrong when it is over 50 mm or 5 degrees off.'
    )
    for verdict in evaluation.verdicts:
        report.text(verdict)
    inside = 'Truth inside the 95% ellipsoid'
    allowed_for = evaluation.truth_is_labels and evaluation.truth_covariance is not None
    shares = {
        'Position error under 10% of the range': 'position_within_10_percent',
        'Rotation error under 10% of the angle': 'rotation_within_10_percent',
        inside + ", with the labels' noise" * allowed_for: 'inside_95_ellipsoid',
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
    units = list(zip(AXES, UNITS, strict=True))
    rows = [
        [f'{title}: {name}', *(cell(s['axes'][f'{axis}_{unit}'][kind]) for axis, unit in units)]
        for kind, title in kinds.items()
        for name, s in summaries.items()
    ]
    report.table([['', *(f'{axis} ({unit})' for axis, unit in units)], *rows])


def _figures(report: Report, evaluation: Evaluation, methods: list[plots.Method]) -> None:
    truth = evaluation.truth[evaluation.scored]
    # The pauses between recordings are cut short.
    step_s = (np.diff(evaluation.data.capture_ns) / 1e9).clip(0, 5)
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
    badness = np.nan_to_num(errors.position_mm + 10 * errors.rotation_deg, nan=-1)
    pictures = []
    for part in np.array_split(np.arange(len(index)), min(6, len(index))):
        frame = int(index[at := part[badness[part].argmax()]])
        if badness[at] >= 0 and data.reason[frame] != Reason.CORRUPT_IMAGE:
            camera = data.segment_of(frame).camera
            picture = overlay(data.picture(frame, camera), camera.working(), answers.poses[frame])
            sizes = f'{errors.position_mm[at]:.2f} mm, {errors.rotation_deg[at]:.3f}°'
            pictures.append((picture, f'{method.title}, frame {frame}: {sizes}'))
    return pictures
