"""The lens faults on real images: the part of the chessboard that was not trained on."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import real_data
from benchmarks.faults import injection
from benchmarks.faults.injection import Fault, Inputs
from benchmarks.faults.trials import Score, feed, measure
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.model.valve_model import Model

_HZ = 30
_MID_DIVE_S = (1.0, 3.0)
_SETTLING_S = 2.0  # The sequence lasts for seven seconds.


def fly_board(real: Path, model: Model, seed: int, rounds: int) -> Iterator[Score]:
    """Fly it as it is, and then with each fault so many times."""
    sequence = real_data.board(real).split()[1]
    jpegs = [np.fromfile(path, np.uint8) for path in sequence.images]
    frame_s = np.arange(len(jpegs)) / _HZ
    none = np.empty((0, 6))
    faults: list[Fault | None] = [None, *(*injection.OF_THE_LENS, injection.frozen) * rounds]
    rng = np.random.default_rng([seed, 2])
    for fault in faults:
        cameras = [sequence.camera] * len(jpegs)
        inputs = Inputs(frame_s, [*jpegs], cameras, 0 * frame_s, none[:, 0], none, lambda _: none)
        mid_dive = fault is injection.frozen or (fault and rng.random() < 0.4)
        start_s = rng.uniform(*_MID_DIVE_S) if mid_dive else 0.0
        kind = fault.__name__ if fault else 'sound'
        about = f'{kind} {fault(inputs, start_s, rng)} from {start_s:.1f} s' if fault else ''
        estimates = feed(Estimator(model, device='cpu'), inputs, with_imu=False)
        error, claim = measure(estimates, sequence.camera_from_world)
        reasons = [estimate.reason for estimate in estimates]
        yield Score([kind], False, start_s + _SETTLING_S, about, frame_s, error, claim, reasons)
