"""The figures of an evaluation. Each takes the methods by title, over the same scored frames."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtr

from ros2_posenet.evaluation.metrics import AXES, UNITS, Errors
from ros2_posenet.reporting.page import new_figure, plain_label
from ros2_posenet.util.arrays import Array, evenly_spaced

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_DOTS = 6000
_SIZES = {'position_mm': 'position error (mm)', 'rotation_deg': 'rotation error (deg)'}
_DOTS = {'linestyle': '', 'marker': '.', 'markersize': 2.5, 'alpha': 0.6}
_MINOR_LABELS = {'which': 'minor', 'labelrotation': 45, 'labelsize': 8}  # Upright, they overlap.


@dataclass(frozen=True, eq=False)
class Method:
    title: str
    errors: Errors
    nees: Array  # NaN without a pose.
    expected: Array  # (N, 2): the RMS error that this covariance stands for, in mm and degrees.


def _legend(figure: Figure, labels: list[str], plot: Any) -> None:
    handles = plot.get_lines()[: len(labels)]
    texts = [*map(plain_label, labels)]
    figure.legend(handles, texts, markerscale=4, ncols=4, frameon=False, loc='outside upper left')


def _titles(methods: list[Method]) -> list[str]:
    return [method.title for method in methods]


def distributions(methods: list[Method], range_m: Array) -> Figure:
    figure, axes = new_figure(2, 2, 6)
    shown = evenly_spaced(len(range_m), _MAX_DOTS)
    for column, (field, label) in enumerate(_SIZES.items()):
        series = np.maximum([getattr(method.errors, field) for method in methods], 1e-4)
        bins = np.geomspace(0.9 * np.nanmin(series), 1.1 * np.nanmax(series), 50)
        for values in series:
            axes[column].hist(values[np.isfinite(values)], bins, alpha=0.5)
            axes[column + 2].plot(range_m[shown], values[shown], **_DOTS)
        axes[column].set(xscale='log', xlabel=label, ylabel='frames')
        axes[column].tick_params('x', **_MINOR_LABELS)
        axes[column + 2].set(yscale='log', xlabel='range (m)', ylabel=label)
    _legend(figure, _titles(methods), axes[2])
    return figure


def over_time(methods: list[Method], truth: Array, seconds: Array) -> Figure:
    """`truth` holds the six axes."""
    figure, axes = new_figure(6, 2, 11, sharex=True)
    shown = evenly_spaced(len(truth), _MAX_DOTS)
    for row, (axis, unit) in enumerate(zip(AXES, UNITS, strict=True)):
        value, error = axes[2 * row : 2 * row + 2]
        value.plot(seconds[shown], truth[shown, row], '.', color='0.8', markersize=5)
        for method in methods:
            difference = method.errors.axes[shown, row]
            value.plot(seconds[shown], truth[shown, row] - difference, '.', markersize=1.5)
            error.plot(seconds[shown], difference, **_DOTS)
        value.set_ylabel(f'{axis} ({unit})')
        error.set_ylabel(f'error ({unit})')
    for plot in axes[-2:]:
        plot.set_xlabel('time (s)')
    _legend(figure, ['truth', *_titles(methods)], axes[0])
    return figure


def against_truth(methods: list[Method], truth: Array) -> Figure:
    figure, axes = new_figure(2, 3, 6.8)
    shown = evenly_spaced(len(truth), _MAX_DOTS)
    for column, (plot, axis, unit) in enumerate(zip(axes, AXES, UNITS, strict=True)):
        true = truth[shown, column]
        for method in methods:
            plot.plot(true, true - method.errors.axes[shown, column], **_DOTS)
        plot.axline((true[0], true[0]), slope=1, color='0.6', linewidth=0.8, zorder=0)
        plot.set(xlabel=f'true {axis} ({unit})', ylabel=f'predicted {axis} ({unit})')
    _legend(figure, _titles(methods), axes[0])
    return figure


def calibration(methods: list[Method]) -> Figure:
    figure, (coverage, *axes) = new_figure(1, 3, 3.9)
    claimed = np.linspace(0, 1, 101)
    for method in methods:
        levels = np.sort(chdtr(6, method.nees[np.isfinite(method.nees)]))
        inside = levels.searchsorted(claimed, 'right') / len(levels)
        coverage.plot(100 * claimed, 100 * inside)
        shown = evenly_spaced(len(method.nees), _MAX_DOTS)
        for plot, field, expected in zip(axes, _SIZES, method.expected.T, strict=True):
            plot.plot(expected[shown], getattr(method.errors, field)[shown], **_DOTS)
    coverage.plot([0, 100], [0, 100], color='0.6', linewidth=0.8)
    coverage.set(xlabel='ellipsoid (%)', ylabel='poses whose truth is inside (%)')
    for plot, label in zip(axes, _SIZES.values(), strict=True):
        plot.set(xscale='log', yscale='log', xlabel=f'expected {label}', ylabel=label)
        ends = plot.get_xlim()
        plot.plot(ends, ends, color='0.6', linewidth=0.8)
        plot.tick_params('x', **_MINOR_LABELS)
    _legend(figure, _titles(methods), coverage)
    return figure
