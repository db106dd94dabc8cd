"""Each target of the benchmark."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from benchmarks.common import Targets
from benchmarks.video import contest, ours
from benchmarks.video.footage import Footage
from benchmarks.video.real import REST, WRITERS, real_footage
from benchmarks.video.scores import Score, after_fit, path_after_fit, percent, scatter
from benchmarks.video.simulated import long_footage, simulated_footage
from benchmarks.video.surveys import TRIPOD_SHOWN
from ros2_posenet.localization.limits import Limits
from ros2_posenet.util.arrays import norm

type Lens = Literal['usual', 'given', 'found']

_USUALLY_CALIBRATED = ('board', 'temple', 'reef')
_MIN_LABELLED_PERCENT = {'stained': 98, 'glossy': 98}
_MAX_ERROR_AFTER_FIT = {'board': (0.5, 0.15), 'temple': (1.0, 0.15)}  # In mm and degrees.
_MAX_MODEL_ERROR = {'stained': (2.0, 0.3), 'glossy': (3.0, 0.5)}
_BEATS_COLMAP = ('stained', 'glossy', 'board', 'temple')  # The others have no truth.
# The default limits are for a valve within a metre or so. These scenes are 2 to 6 m away.
_REEF_LIMITS = Limits(max_error_m=0.05, max_error_deg=3)
_TRIPOD_LIMITS = Limits(max_error_m=0.5, max_error_deg=15)
_LONG_MINUTES = 30


@dataclass(frozen=True)
class Parts:
    targets: Targets
    real: Path | None
    minutes: float
    lens: Lens
    search: contest.Search

    def _footage(self, name: str) -> Footage:
        if name == 'long':
            return long_footage(_LONG_MINUTES)
        if name not in WRITERS:
            return simulated_footage(name)
        assert self.real
        return real_footage(name, self.real)

    def _calibrated(self, name: str) -> bool:
        wanted = name in _USUALLY_CALIBRATED if self.lens == 'usual' else self.lens == 'given'
        return wanted and self._footage(name).camera is not None

    def _labels(self, name: str) -> ours.Labels:
        return ours.label(self._footage(name), self._calibrated(name))

    def _report(self, title: str, score: Score, limits: tuple[float, float] | None = None) -> None:
        if limits:
            self.targets.at_most(f'{title}, median mm', score.mm, limits[0])
            self.targets.at_most(f'{title}, median deg', score.deg, limits[1])
        else:
            self.targets.note(f'{title}, median mm', score.mm)
            self.targets.note(f'{title}, median deg', score.deg)

    def labels(self, name: str) -> None:
        targets = self.targets
        labels = self._labels(name)
        title = f'{name}, {"with" if self._calibrated(name) else "no"} calibration: labelled, %'
        if name in _MIN_LABELLED_PERCENT:
            targets.at_least(title, percent(labels.poses.valid), _MIN_LABELLED_PERCENT[name])
        else:
            targets.note(title, percent(labels.poses.valid))
        if name == 'long':
            targets.at_most('    minutes', labels.cost.seconds / 60, 10)
            targets.at_most('    MB', labels.cost.megabytes, 2000)
        else:
            targets.note('    s', labels.cost.seconds)
            targets.note('    MB', labels.cost.megabytes)
        if (truth := self._footage(name).truth) is None:
            return
        fitted = after_fit(labels.poses, truth)
        self._report('    valve after a Sim(3) fit', fitted, _MAX_ERROR_AFTER_FIT.get(name))
        self._report('    camera after a Sim(3) fit', path_after_fit(labels.poses, truth))
        as_written = Score.of(labels.poses, truth)
        self._report('    valve in the true frame', as_written)
        targets.at_most('    wrong labels', as_written.wrong, 0)

    def model(self, name: str) -> None:
        if name == 'reef':
            self._reef_model()
        elif name == 'tripod':
            self._tripod_model()
        else:
            other = simulated_footage(f'{name}-other')
            assert other.truth is not None
            poses = ours.estimate(self._labels(name), self.minutes, other, Limits()).poses
            score = Score.of(poses, other.truth)
            self.targets.note(f'{name}: another dive, with a pose, %', score.found_percent)
            self._report('    valve in the true frame', score, _MAX_MODEL_ERROR[name])
            self.targets.at_most('    wrong poses', score.wrong, 0)

    def _reef_model(self) -> None:
        rest = Footage(self._footage('reef').folder / REST)
        assert rest.truth is not None
        found = ours.estimate(self._labels('reef'), self.minutes, rest, _REEF_LIMITS)
        self.targets.at_least('reef: last third, with a pose, %', percent(found.poses.valid), 95)
        self.targets.note('    within the default limits, %', percent(found.within_default_limits))
        score = Score.of(found.poses, rest.truth)
        range_m = norm(rest.truth.xyz[rest.truth.valid]).mean()
        self.targets.note("    from COLMAP's poses, median % of the range", score.mm / range_m / 10)
        self.targets.note("    from COLMAP's poses, median deg", score.deg)

    def _tripod_model(self) -> None:
        targets = self.targets
        left = self._labels('tripod')
        rest = Footage(self._footage('tripod').folder / REST)
        right = ours.estimate(left, self.minutes, rest, _TRIPOD_LIMITS)
        shown = list(TRIPOD_SHOWN)
        located = percent(right.poses.valid[shown])
        targets.at_least(f'tripod: right located, % of {len(shown)} pairs', located, 80)
        targets.note(
            '    within the default limits, %', percent(right.within_default_limits[shown])
        )
        targets.note(f'    % of all {len(rest)} pairs', percent(right.poses.valid))
        right_from_left = right.poses @ left.poses.inverse()
        targets.note('    pairs with both poses', int(right_from_left.valid.sum()))
        if right_from_left.valid.any():
            middle, spread = scatter(right_from_left[right_from_left.valid])
            targets.note(
                "    baseline at the survey's rough scale, mm", 1e3 * float(norm(middle.xyz))
            )
            self._report('    scatter of right_from_left', spread)

    def peer(self, name: str) -> contest.Entry:
        footage = self._footage(name)
        return contest.best_of_colmap(name, footage, self._calibrated(name), self.search)

    def colmap(self, name: str) -> None:
        peer = self.peer(name)
        contest.compare(self.targets, name, peer, self._labels(name), name in _BEATS_COLMAP)
