"""What the learned noise model is trained on: the filter's view of replays with faults."""

import numpy as np
import torch
from torch import Tensor

from ros2_posenet.config.fusion import FilterNoise
from ros2_posenet.fusion import learned_noise as lstm
from ros2_posenet.fusion.eskf import observe_velocity
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.robust import median_sigma
from ros2_posenet.localization.answers import Answers
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import ModelError
from ros2_posenet.util.progress import progress
from ros2_posenet_training.learned_noise import network
from ros2_posenet_training.learned_noise.episodes import Episode

_FRAMES = 15_000  # Episodes are repeated to give about this many...
_MIN_REPEATS = 2  # ...within these bounds.
_MAX_REPEATS = 30
_MIN_LABEL_SHARE = 0.01  # Of the variance between labels and fixes.
_OUTLIER_SIGMAS = 8


class _Recorder(lstm.LearnedNoiseModel):
    """Leaves the filter as it is, and keeps its snapshots."""

    def __init__(self) -> None:
        self.snapshots: list[lstm.FilterSnapshot] = []

    def reset(self) -> None:
        return

    def predict(self, snapshot: lstm.FilterSnapshot) -> Array:
        self.snapshots.append(snapshot)
        return np.zeros(lstm.OUTPUTS)


def _estimate_truth(episode: Episode) -> tuple[Pose, Array]:
    """Return the truth as the recorded fixes and the labels together suggest it, and its sigmas.

    Labels are often the noisier of the two, and the LSTM would learn their noise as the fixes'.
    """
    fixes = Answers.of(episode.seen)
    residual = episode.labels.minus(fixes.poses)
    fix_variance = fixes.covariance.diagonal(0, 1, 2)
    both = np.isfinite(residual[:, 0])
    if not both.any():
        return episode.labels, fix_variance
    total: Array = median_sigma(residual[both], 0) ** 2
    of_fixes: Array = np.median(fix_variance[both], 0)
    label_variance = np.maximum(total - of_fixes, _MIN_LABEL_SHARE * total)
    variance = fix_variance + label_variance
    gain = fix_variance / variance
    fix_is_outlier = (residual**2 > _OUTLIER_SIGMAS**2 * variance).any(1)
    gain[fix_is_outlier] = 1
    truth = fixes.poses.plus(np.nan_to_num(gain * residual)).only(both)
    return truth, np.sqrt(gain * label_variance)


def _velocities(episode: Episode, noise: FilterNoise) -> dict[int, Array]:
    """Return the filter's velocity at the time of each fix, in a replay without faults."""
    recorder = _Recorder()
    episode.play(noise, recorder)
    states = (snapshot.state for snapshot in recorder.snapshots if snapshot.fix)
    return {state.time_ns: observe_velocity(state)[0] for state in states}


def make_examples(
    episodes: list[Episode], noise: FilterNoise, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Return a row of features and of targets for each frame of many replays with faults."""
    features = []
    targets = []
    frames = sum(len(episode.seen) for episode in episodes)
    repeats = int(np.clip(_FRAMES // frames, _MIN_REPEATS, _MAX_REPEATS))
    for episode in progress(episodes, 'Replaying'):
        velocities = _velocities(episode, noise)
        truth, truth_sigma = _estimate_truth(episode)
        frame_at = {time_ns: n for n, time_ns in enumerate(episode.time_ns.tolist())}
        recorder = _Recorder()
        for _ in range(repeats):
            episode.troubled(rng).play(noise, recorder)
        for snapshot in recorder.snapshots:
            target = np.full(network.TARGETS, np.nan)
            time_ns = snapshot.state.time_ns
            if fix := snapshot.fix:
                frame = frame_at[time_ns]
                sigma = np.sqrt(fix.random_covariance.diagonal())
                target[network.FIX_ERROR] = fix.camera_from_valve.minus(truth[frame]) / sigma
                target[network.ASSUMED_NOISE] = noise.fix_scale
                target[network.TRUTH_NOISE] = truth_sigma[frame] / sigma
            elif time_ns in velocities:
                target[network.VELOCITY_CHANGE] = velocities[time_ns] - snapshot.last_velocity
            features.append(snapshot.features(lstm.LATEST_FEATURES)[0])
            targets.append(target)
    if not features:
        raise ModelError(
            'The filter never ran on these sets: the IMU is silent during the images, or its '
            'gyro disagrees with them. Check imu and vehicle_from_imu in the rig file.'
        )
    return torch.from_numpy(np.array(features)), torch.from_numpy(np.array(targets, np.float32))
