"""Turns the stamps of a stream into the times at which things happened."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ros2_posenet.config.labelling import ClockConfig
from ros2_posenet.labelling.bursts import even_out
from ros2_posenet.labelling.drift import find_drift
from ros2_posenet.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Timeline:
    stamp_ns: Array  # The messages' own stamps, with the time of receipt for those that had none.
    received_ns: Array
    time_ns: Array  # Repaired.
    doubtful: Array  # Messages whose time could not be recovered.
    lag_ns: int | None  # Receipt less time_ns, where that is steady.
    problems: list[str]

    def notes(self, source: str) -> list[str]:
        return [f'{source}: {problem}' for problem in self.problems]

    def moved_to(self, lag_ns: int | None, config: ClockConfig) -> Timeline:
        """Move onto the clock that has this lag, if ours is plainly another."""
        if lag_ns is None or self.lag_ns is None:
            return self
        shift_ns = self.lag_ns - lag_ns
        if abs(shift_ns) <= config.other_clock_s * 1e9:
            return self
        note = f'its clock is {shift_ns / 1e9:.3f} s behind that of the poses; it is moved'
        problems = [*self.problems, note]
        return replace(self, time_ns=self.time_ns + shift_ns, lag_ns=lag_ns, problems=problems)


def repair(
    stamp_ns: Array, received_ns: Array, config: ClockConfig, camera: Timeline | None = None
) -> Timeline:
    """Mend zero stamps, clock jumps and bursts, and any drift against the camera's clock."""
    problems = []
    missing = _missing_stamps(stamp_ns, received_ns, config)
    if missing.any():
        usual_lag_ns = 0 if missing.all() else int(np.median((received_ns - stamp_ns)[~missing]))
        stamp_ns = np.where(missing, received_ns - usual_lag_ns, stamp_ns)
        problems.append(f'{missing.sum()} messages have no stamp; their time of receipt is used')

    time_ns, jumps = _close_jumps(stamp_ns, received_ns, config)
    if jumps:
        problems.append(f'the clock jumps {jumps} time(s); the jumps are taken out')

    if camera:
        drift_ns = find_drift(time_ns, received_ns, camera.time_ns, camera.received_ns, config)
        if drift_ns is not None:
            time_ns = time_ns + drift_ns
            total = f'{np.ptp(drift_ns) / 1e6:.0f} ms'
            problems.append(f"its clock drifts by {total} from the camera's; it is followed")

    doubtful = np.zeros(len(time_ns), bool)
    if even := even_out(time_ns, config.bursts):
        time_ns = even.time_ns
        doubtful = even.doubtful
        problems.append('stamps are bursty or jittery; they are evened out')
    if doubtful.any():
        problems.append(f'{doubtful.sum()} messages cannot be timed, and are not used')

    lag_ns = _steady_lag(received_ns - time_ns, config)
    return Timeline(stamp_ns, received_ns, time_ns, doubtful, lag_ns, problems)


def _missing_stamps(stamp_ns: Array, received_ns: Array, config: ClockConfig) -> Array:
    if len(stamp_ns) > 2 and not np.ptp(stamp_ns):
        return np.ones(len(stamp_ns), bool)
    missing = stamp_ns <= 0
    if missing[0] and len(missing) > 1 and not missing[1:].any():  # A clock may start at zero.
        elapsed_ns = received_ns[1] - received_ns[0]
        missing[0] = abs(stamp_ns[1] - elapsed_ns) > config.jump_s * 1e9
    return missing


def _steady_lag(lags_ns: Array, config: ClockConfig) -> int | None:
    low_ns, high_ns = np.quantile(lags_ns, config.steady_quantiles, method='nearest').tolist()
    if high_ns - low_ns > config.jump_s * 1e9:
        return None
    return int(np.quantile(lags_ns, 0.5, method='nearest'))


def _close_jumps(stamp_ns: Array, received_ns: Array, config: ClockConfig) -> tuple[Array, int]:
    """Remove steps in the stamps that the recorder's clock did not see, and count them."""
    time_ns = stamp_ns.copy()
    steps_ns = np.diff(stamp_ns)
    received_steps_ns = np.diff(received_ns)
    if len(steps_ns) < config.min_steps:
        return time_ns, 0
    period_ns = np.median(steps_ns)
    rate_ratio = np.median(received_steps_ns) / max(period_ns, 1)
    if not 1 / config.max_rate_ratio < rate_ratio < config.max_rate_ratio:
        return time_ns, 0  # The recorder's clock tells nothing, as in a converted bag.

    jump_ns = config.jump_s * 1e9
    unseen = np.abs(steps_ns - received_steps_ns) > jump_ns
    unusual = np.abs(steps_ns - period_ns) > jump_ns
    edges = [0, *(np.flatnonzero(unseen & unusual) + 1).tolist(), len(stamp_ns)]
    parts = [slice(start, stop) for start, stop in pairwise(edges)]
    lag_ns = received_ns - stamp_ns
    part_lags_ns = [int(np.quantile(lag_ns[part], 0.5, method='lower')) for part in parts]
    main_lag_ns = part_lags_ns[int(np.diff(edges).argmax())]
    jumps = 0
    for part, part_lag_ns in zip(parts, part_lags_ns, strict=True):
        if abs(part_lag_ns - main_lag_ns) > jump_ns:
            time_ns[part] += part_lag_ns - main_lag_ns
            jumps += 1
    return time_ns, jumps
