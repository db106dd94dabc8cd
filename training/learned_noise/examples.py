"""What the fusion LSTM learns from: the filter's own view of troubled replays."""

import numpy as np
import torch
from torch import Tensor

from ros2_posenet.config.fusion import FilterNoise
from ros2_posenet.fusion import learned_noise as lstm
from ros2_posenet.fusion.eskf import observe_velocity
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import ModelError
from ros2_posenet.util.progress import progress
from ros2_posenet_training.learned_noise.episodes import Episode

_FRAMES = 15_000


class _Listener(lstm.LearnedNoiseModel):
    """Gives no advice, and keeps what it was told."""

    def __init__(self) -> None:
        self.moments: list[lstm.FilterSnapshot] = []

    def reset(self) -> None:
        return

    def predict(self, moment: lstm.FilterSnapshot) -> Array:
        self.moments.append(moment)
        return np.zeros(lstm.OUTPUTS)


def _best_guess(episode: Episode) -> tuple[Pose, Array]:
    """Return the truth as the untroubled fixes and the labels together suggest it, and its sigmas.

    Labels are often the noisier of the two, and the LSTM would learn their noise as the fixes'.
    """
    fixes = Answers.of(episode.seen)
    miss = episode.labels.minus(fixes.poses)
    fix_variance = fixes.covariance.diagonal(0, 1, 2)
    both = np.isfinite(miss[:, 0])
    if not both.any():
        return episode.labels, fix_variance
    total = (1.48 * np.median(np.abs(miss[both]), 0)) ** 2
    label_variance = np.maximum(total - np.median(fix_variance[both], 0), total / 100)
    share = fix_variance / (fix_variance + label_variance)
    share[(miss**2 > 64 * (fix_variance + label_variance)).any(1)] = 1  # The fix is an outlier.
    guess = fixes.poses.plus(np.nan_to_num(share * miss)).only(both)
    return guess, np.sqrt(share * label_variance)


def make_examples(
    episodes: list[Episode], noise: FilterNoise, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Return a row of features and of targets for each frame of many troubled replays."""
    features = []
    targets = []
    repeats = int(np.clip(_FRAMES // sum(len(e.seen) for e in episodes), 2, 30))
    for episode in progress(episodes, 'Replaying'):
        episode.play(noise, sighted := _Listener())
        velocity = {m.state.time_ns: observe_velocity(m.state)[0] for m in sighted.moments if m.fix}
        frame_at = {time_ns: n for n, time_ns in enumerate(episode.time_ns.tolist())}
        listener = _Listener()
        (truth, truth_sigma) = _best_guess(episode)
        for _ in range(repeats):
            episode.troubled(rng).play(noise, listener)
        for moment in listener.moments:
            target = np.full(21, np.nan)
            time_ns = moment.state.time_ns
            if moment.fix:
                error = moment.fix.camera_from_valve.minus(truth[frame := frame_at[time_ns]])
                sigma = np.sqrt(moment.fix.random_covariance.diagonal())
                target[:18] = np.r_[
                    error / sigma, [noise.fix_scale] * 6, truth_sigma[frame] / sigma
                ]
            elif time_ns in velocity:
                target[18:] = velocity[time_ns] - moment.last_velocity
            features.append(moment.features()[0])
            targets.append(target)
    if not features:
        raise ModelError(
            'The filter never ran on these sets: the IMU is silent during the images, or its '
            'gyro disagrees with them. Check imu and vehicle_from_imu in the rig file.'
        )
    return torch.from_numpy(np.array(features)), torch.from_numpy(np.array(targets, np.float32))
