"""Real IMUs with optical truth. The fixes are made up: the truth plus noise, with dropouts."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from benchmarks.sequences import blinded
from ros2_posenet.data.tum import read_tum
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet_training.learned_noise.episodes import Episode

_SIGMA = np.repeat([0.003, np.radians(0.3)], 3)
_CAMERA_FROM_IMU = Pose.from_row([0.05, -0.02, -0.1, 0.5, 0.5, 0.5, 0.5])
_SKIPPED_FIXES = 10  # At the start.
_CAMERA_LATENCY_NS = 50_000_000
_FIRST_BLACKOUT_S = 3
_BLACKOUT_PERIOD_S = 5
_BROAD_PERIOD_NS = 3_500_000
_BROAD_SAMPLES_A_FIX = 19


def _episode(imu: ImuSamples, world_from_imu: Trajectory, every: int) -> Episode:
    """Put the valve in the middle of the room, with half a second blind in every five."""
    path = world_from_imu[every * _SKIPPED_FIXES :: every]
    rng = np.random.default_rng(0)
    valve = Pose(np.eye(3), np.nanmean(path.poses.xyz, 0))
    truth = _CAMERA_FROM_IMU @ path.poses.inverse() @ valve
    fixes = [
        Fix(truth[n].plus(rng.normal(0, _SIGMA)), np.diag(_SIGMA**2))
        if valid
        else Rejected('no truth')
        for n, valid in enumerate(truth.valid)
    ]
    hertz = round(1e9 / np.median(np.diff(path.stamp_ns)))
    episode = Episode(
        path.stamp_ns, fixes, truth, imu, _CAMERA_FROM_IMU, lead_ns=_CAMERA_LATENCY_NS
    )
    starts = np.arange(_FIRST_BLACKOUT_S * hertz, len(path), _BLACKOUT_PERIOD_S * hertz)
    return blinded(episode, starts, hertz // 2)


def episodes(real: Path) -> Iterator[tuple[str, Episode]]:
    for path in sorted((real / 'imu' / 'broad').glob('*.hdf5')):
        with h5py.File(path) as file:
            gyro = file['imu_gyr'][:].astype(float)
            accel = file['imu_acc'][:].astype(float)
            xyz = file['opt_pos'][:].astype(float)
            wxyz = file['opt_quat'][:].astype(float)
        stamp_ns = np.arange(len(gyro)) * _BROAD_PERIOD_NS
        truth = Trajectory(stamp_ns, Pose.from_row(np.c_[xyz, np.roll(wxyz, -1, 1)]))
        imu = ImuSamples(stamp_ns, gyro, accel)
        yield f'BROAD {path.name[:2]}', _episode(imu, truth, _BROAD_SAMPLES_A_FIX)
    folder = real / 'imu' / 'euroc_v1_01'
    rows = np.loadtxt(folder / 'data.csv', delimiter=',')
    imu = ImuSamples(rows[:, 0].astype(np.int64), rows[:, 1:4], rows[:, 4:7])
    yield 'EuRoC V1_01', _episode(imu, read_tum(folder / 'V1_01_easy.txt'), 1)
