"""Turns the stamps of a stream into the times at which things happened."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ros2_posenet.labelling.bursts import even_out
from ros2_posenet.labelling.drift import find_drift
from ros2_posenet.util.arrays import Array

_OTHER_CLOCK_S = 1.0  # No link is this slow, so a larger lag is another clock.
_JUMP_S = 0.4


@dataclass(frozen=True, eq=False)
class Timeline:
    stamp_ns: Array  # The messages' own stamps, with the time of receipt for those that had none.
    received_ns: Array
    time_ns: Array  # Repaired.
    doubtful: Array  # Messages whose time could not be recovered.
    lag_ns: int | None  # Receipt less time_ns, where that is steady.
    problems: list[str]

    def moved_to(self, lag_ns: int | None) -> Timeline:
        """Move onto the clock that has this lag, if ours is plainly another."""
        if lag_ns is None or self.lag_ns is None:
            return self
        if abs(shift := self.lag_ns - lag_ns) <= _OTHER_CLOCK_S * 1e9:
            return self
        note = f'its clock is {shift / 1e9:.3f} s behind that of the poses; it is moved'
        problems = [*self.problems, note]
        return replace(self, time_ns=self.time_ns + shift, lag_ns=lag_ns, problems=problems)


def repair(stamp_ns: Array, received_ns: Array, camera: Timeline | None = None) -> Timeline:
    """Mend zero stamps, clock jumps and bursts, and any drift against the camera's clock."""
    problems = []
    missing = stamp_ns <= 0
    if missing[0] and len(missing) > 1 and not missing[1:].any():  # A clock that starts at zero.
        missing[0] = abs(stamp_ns[1] - (received_ns[1] - received_ns[0])) > _JUMP_S * 1e9
    if len(stamp_ns) > 2 and not np.ptp(stamp_ns):
        missing[:] = True
    if missing.any():
        usual = 0 if missing.all() else int(np.median((received_ns - stamp_ns)[~missing]))
        stamp_ns = np.where(missing, received_ns - usual, stamp_ns)
        problems.append(f'{missing.sum()} messages have no stamp; their time of receipt is used')
    time_ns, jumps = _close_jumps(stamp_ns, received_ns)
    if jumps:
        problems.append(f'the clock jumps {jumps} time(s); the jumps are taken out')
    if camera:
        drift_ns = find_drift(time_ns, received_ns, camera.time_ns, camera.received_ns)
        if drift_ns is not None:
            time_ns = time_ns + drift_ns
            drift_ms = np.ptp(drift_ns) / 1e6
            problems.append(
                f"its clock drifts by {drift_ms:.0f} ms from the camera's; it is followed"
            )
    doubtful = np.zeros(len(time_ns), bool)
    if beat := even_out(time_ns):
        time_ns = beat.time_ns
        doubtful = beat.doubtful
        problems.append('stamps are bursty or jittery; they are evened out')
    if doubtful.any():
        problems.append(f'{doubtful.sum()} messages cannot be timed, and are not used')
    low, lag, high = np.quantile(received_ns - time_ns, [0.1, 0.5, 0.9], method='nearest').tolist()
    steady = high - low <= _JUMP_S * 1e9
    return Timeline(stamp_ns, received_ns, time_ns, doubtful, lag if steady else None, problems)


def _close_jumps(stamp_ns: Array, received_ns: Array) -> tuple[Array, int]:
    """Remove steps in the stamps that the recorder's clock did not see, and that last."""
    step = np.diff(stamp_ns)
    waited = np.diff(received_ns)
    lag = received_ns - stamp_ns
    time_ns = stamp_ns.copy()
    count = 0
    if len(step) < 10 or not 0.5 < np.median(waited) / max(np.median(step), 1) < 2:
        return time_ns, 0  # The recorder's clock tells nothing, as in a converted bag.
    usual = np.median(step)
    suspects = (np.abs(step - waited) > _JUMP_S * 1e9) & (np.abs(step - usual) > _JUMP_S * 1e9)
    edges = [0, *(np.flatnonzero(suspects) + 1).tolist(), len(lag)]
    pieces = [slice(start, stop) for start, stop in pairwise(edges)]
    lags = [int(np.quantile(lag[piece], 0.5, method='lower')) for piece in pieces]
    main = lags[int(np.diff(edges).argmax())]
    for piece, own in zip(pieces, lags, strict=True):
        if abs(own - main) > _JUMP_S * 1e9:
            time_ns[piece] += own - main
            count += 1
    return time_ns, count
