"""Draws dives with faults, and flies them through the estimator."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from benchmarks.dives import frames_of
from benchmarks.faults import injection
from benchmarks.faults.footage import footage
from benchmarks.faults.injection import OF_THE_IMU, OF_THE_LENS, Fault, Inputs
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.replay import in_order, play
from ros2_posenet.evaluation.metrics import WRONG_DEG, WRONG_MM
from ros2_posenet.geometry.covariance import expected_error
from ros2_posenet.geometry.pose import UPRIGHT_FROM_VALVE, Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.results import Estimate
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.render import make_camera, make_path
from ros2_posenet.sim.sensors import measure_imu
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.sim.vehicle import VEHICLE_FROM_CAMERA, VEHICLE_FROM_IMU
from ros2_posenet.util.arrays import Array

FAULTS: tuple[Fault, ...] = (*OF_THE_LENS, *OF_THE_IMU, injection.frozen)
SETTLING_S = 10.0
_MID_DIVE_S = (3.0, 14.0)
_frames = lru_cache(2)(frames_of)


@dataclass(frozen=True)
class Trial:
    settings: DiveSettings
    with_imu: bool
    faults: tuple[tuple[Fault, float], ...] = ()
    """Each with its start, which is negative if before the dive."""
    seed: int = 0

    @property
    def kinds(self) -> list[str]:
        names = [fault.__name__ for fault, _ in self.faults]
        return names + ['shutter'] * bool(self.settings.readout_s) or ['sound']


@dataclass(frozen=True, eq=False)
class Score:
    """One row a frame, and NaN where it has no pose. Pairs are metres and degrees."""

    kinds: list[str]
    with_imu: bool
    settled_s: float  # Ten seconds after the last fault began.
    about: str
    frame_s: Array
    error: Array  # At the time of the pose's stamp.
    claim: Array
    reasons: list[str]

    @property
    def wrong(self) -> Array:
        return np.asarray((self.error > (WRONG_MM / 1e3, WRONG_DEG)).any(1))

    @property
    def near(self) -> Array:
        """The frames within 5 mm."""
        return np.asarray(self.error[:, 0] < 0.005)

    @property
    def beyond_claim(self) -> Array:
        return np.asarray((self.error > 3 * self.claim).any(1))


def draw(seed: int, count: int) -> list[Trial]:
    """Return every dive of the footage as it is, and then `count` with one fault or two."""
    rng = np.random.default_rng([seed, 1])
    dives = footage(seed)
    trials = [Trial(dive, with_imu) for dive in dives for with_imu in (True, False)]
    for n in range(count):
        faults = [FAULTS[n % len(FAULTS)]]
        if rng.random() < 0.4:
            others = [fault for fault in FAULTS if fault is not faults[0]]
            faults.append(others[rng.integers(len(others))])
        with_imu = any(fault in OF_THE_IMU for fault in faults) or rng.random() < 0.5
        timed = []
        for fault in sorted(faults, key=FAULTS.index):
            mid_dive = rng.random() < 0.4 or fault is injection.frozen
            timed.append((fault, rng.uniform(*_MID_DIVE_S) if mid_dive else -2.0))
        trials.append(Trial(dives[rng.integers(len(dives))], with_imu, tuple(timed), n))
    return trials


def _measure(settings: DiveSettings, imu_s: Array, shift: Pose) -> Array:
    path = make_path(settings)
    mount = shift @ VEHICLE_FROM_CAMERA.inverse() @ VEHICLE_FROM_IMU
    return measure_imu(
        lambda t: UPRIGHT_FROM_VALVE @ path.valve_from_camera(t) @ mount,
        imu_s,
        np.random.default_rng(0),
    )


def prepare(trial: Trial) -> tuple[Inputs, str]:
    """Return the trial's inputs, and its faults in words."""
    dive = Dive(trial.settings)
    imu = dive.imu()
    count = len(dive.frame_s)
    imu_s = (imu.stamp_ns - dive.truth.stamp_ns[0]) / 1e9
    inputs = Inputs(
        dive.frame_s,
        list(_frames(trial.settings)),
        [make_camera(trial.settings.image_width)] * count,
        np.zeros(count),
        imu_s,
        np.c_[imu.gyro, imu.accel],
        partial(_measure, trial.settings, imu_s),
    )
    rng = np.random.default_rng([trial.settings.seed, trial.seed])
    words = [
        f'{fault.__name__} {fault(inputs, start_s, rng)} from {max(start_s, 0):.1f} s'
        for fault, start_s in trial.faults
    ]
    return inputs, ', '.join(words)


def feed(estimator: Estimator, inputs: Inputs, with_imu: bool) -> list[Estimate]:
    stamp_ns = (1e9 * (inputs.frame_s + inputs.delay_s)).round().astype(int)
    imu_ns = (1e9 * inputs.imu_s).round().astype(int)
    imu = ImuSamples(imu_ns, *np.hsplit(inputs.samples, 2)) if with_imu else ImuSamples.empty()
    frames = (Frame(inputs.jpeg(n), Layout('jpeg')) for n in range(len(stamp_ns)))
    arrivals = in_order(imu, stamp_ns, zip(frames, inputs.cameras, strict=True))
    return [estimate for _, estimate in play(estimator, arrivals)]


def measure(estimates: list[Estimate], truth: Pose) -> tuple[Array, Array]:
    """Return each frame's error and claim."""
    answers = Answers.of([estimate.fused for estimate in estimates])
    claim = np.array([expected_error(covariance) for covariance in answers.covariance])
    return np.transpose(answers.poses.distance(truth)), claim


def fly(trial: Trial) -> Score:
    inputs, about = prepare(trial)
    estimator = Estimator(Model.load(DEMO_MODEL), Dive(trial.settings).rig(), 'cpu')
    estimates = feed(estimator, inputs, trial.with_imu)
    capture_s = np.array([estimate.capture_ns for estimate in estimates]) / 1e9
    truth = make_path(trial.settings).valve_from_camera(capture_s).inverse()
    settled_s = SETTLING_S + max([0, *(start_s for _, start_s in trial.faults)])
    error, claim = measure(estimates, truth)
    reasons = [estimate.reason for estimate in estimates]
    return Score(
        trial.kinds, trial.with_imu, settled_s, about, inputs.frame_s, error, claim, reasons
    )


def pilot() -> Callable[[Trial], Score]:
    """For process_map."""
    return fly
