"""A dive's poses and IMU, with no images."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

from ros2_posenet.config.labelling import DEFAULT_LABELLING
from ros2_posenet.data.recording import Stream
from ros2_posenet.geometry.pose import UPRIGHT_FROM_VALVE, Pose, exp_rotation
from ros2_posenet.labelling.clocks import Timeline
from ros2_posenet.labelling.inertial.calibrate import calibrate_inertial
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sim.sensors import measure_imu
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.sim.vehicle import Path3D

# A camera that is tilted 20 degrees down, 15 cm ahead of an IMU with x forward and z up.
_LEVEL = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])
CAMERA_FROM_IMU = Pose(exp_rotation(np.radians([20, 0, 0])) @ _LEVEL, np.array([0.02, 0.05, -0.15]))
# The panel leans back by 10 degrees.
WORLD_FROM_VALVE = Pose(exp_rotation(np.radians([0, 10, 0])), np.zeros(3)) @ UPRIGHT_FROM_VALVE
DOWN_IN_VALVE = WORLD_FROM_VALVE.inverse().rotate((0, 0, -1))
WITH_LOG = Rig.model_validate({'imu': {'file': 'dive.tlog'}})


def to_ns(time_s):
    return (np.asarray(time_s) * 1e9).round().astype(np.int64)


def roaming(seed, seconds):
    return Path3D(DiveSettings(seed=seed, seconds=seconds)).valve_from_camera


def feel(path, time_s, seed=0, mount=CAMERA_FROM_IMU):
    rng = np.random.default_rng([seed, 1])
    rows = measure_imu(lambda at_s: WORLD_FROM_VALVE @ path(at_s) @ mount, time_s, rng)
    return ImuSamples(to_ns(time_s), rows[:, :3], rows[:, 3:])


@dataclass(frozen=True)
class Video:
    time_ns: np.ndarray
    valve_from_camera: Pose

    @staticmethod
    def of(path, start_s, seconds, seed=0, rate_hz=15, noise=(0.0005, 0.03)):
        """Its clock starts at zero. The noise is in metres and degrees."""
        time_s = np.arange(0, seconds, 1 / rate_hz)
        sigmas = np.repeat([noise[0], np.radians(noise[1])], 3)
        errors = np.random.default_rng([seed, 2]).normal(0, sigmas, (len(time_s), 6))
        return Video(to_ns(time_s), path(start_s + time_s).plus(errors))

    def scaled(self, factor):
        poses = self.valve_from_camera
        return replace(self, valve_from_camera=Pose(poses.rotation, factor * poses.xyz))

    def calibrate(self, imu, rig=WITH_LOG):
        """`imu` is the log or the topic, whichever the rig names."""
        stream = Stream()
        for n in range(len(imu)) if rig.imu and rig.imu.topic else ():
            stream.append(imu.stamp_ns[n], imu.stamp_ns[n], np.r_[imu.gyro[n], imu.accel[n]])
        recording = SimpleNamespace(name='dive.mp4', imu=stream)
        time_ns = self.time_ns
        images = Timeline(time_ns, time_ns, time_ns, np.zeros(len(time_ns), bool), 0, [])
        poses = self.valve_from_camera.inverse()
        return calibrate_inertial(recording, rig, images, poses, DEFAULT_LABELLING, imu)
