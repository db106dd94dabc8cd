"""The learned odometry, and whether it should aid the filter: python -m benchmarks.odometry"""

import json
from pathlib import Path
from unittest import mock

import numpy as np
import tyro

from benchmarks import real_accuracy, real_data
from benchmarks.common import Targets, command
from benchmarks.sequences import ReplaySequence, fused_model
from benchmarks.store import STORE, dive
from ros2_posenet.egomotion.clips import clips_of
from ros2_posenet.egomotion.model import FUSED, SYSTEMS, EgomotionModel
from ros2_posenet.fusion import learned_noise as lstm
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.limits import Limits
from ros2_posenet.model.valve_model import Model
from ros2_posenet.sensors.rig import Rig, load_rig, save_rig
from ros2_posenet.util.arrays import Array


def _without_mocap(folder: Path) -> Path:
    if not (path := folder / 'unlabelled.h5').exists():
        given = load_rig(folder / 'rig.yaml').model_dump(exclude={'mocap', 'template_from_valve'})
        save_rig(folder / 'no_mocap.yaml', Rig.model_validate(given))
        command('label_bags', folder / 'bag', '--rig', folder / 'no_mocap.yaml', '-o', path)
    return path


def _paths(targets: Targets, name: str, sets: list[Path], test: Path, minutes: float) -> Path:
    if not (model := STORE / 'models' / f'{name}-odometry').exists():
        command('train_odometry', *sets, '-o', model, '--minutes', minutes)
    options = '--model', model, '--truth', test / 'truth.tum', '-o', test / 'paths'
    command('evaluate_odometry', test / 'set.h5', *options)
    scores = json.loads((test / 'paths' / 'metrics.json').read_text())
    for title, errors in {
        'ATE': {method: score['ate'] for method, score in scores.items()},
        'Sim(3) APE': {method: score['ape']['sim3']['rmse'] for method, score in scores.items()},
    }.items():
        cut = 100 * (1 - errors[FUSED] / min(errors[system] for system in SYSTEMS))
        if name == 'box':
            targets.at_least(f'{name}: fusion cuts the {title} by, %', cut, 40)
        else:
            targets.note(f'{name}: fusion cuts the {title} by, %', cut)
    return model


class _Told(lstm.LearnedNoiseModel):
    """Tells the filter a velocity for each frame, as the LSTM would while blind."""

    def __init__(self, velocities: dict[int, Array], sigma: Array) -> None:
        self._velocities = velocities
        self._sigma = sigma

    def reset(self) -> None:
        return

    def predict(self, moment: lstm.FilterSnapshot) -> Array:
        advice = np.zeros(lstm.OUTPUTS)
        velocity = self._velocities[moment.state.time_ns]
        advice[lstm.VELOCITY_CHANGE] = (velocity - moment.last_velocity) / lstm.VELOCITY_UNIT
        advice[lstm.VELOCITY_LOG_SCALE] = np.log(self._sigma / lstm.VELOCITY_SIGMA)
        return advice


def _aid(targets: Targets, odometry: EgomotionModel) -> None:
    """Each network's motion becomes a velocity, by a regression on the truth of another dive."""
    model = Model.load(fused_model())
    practice, test = flights = [ReplaySequence(model, name) for name in ('away-practice', 'away')]
    steps = [odometry.steps(clips_of([flight.data], odometry.card.view)[0]) for flight in flights]
    imu = practice.episode.labels.inverse() @ practice.episode.camera_from_imu
    velocity = 15 * imu[1:].inverse().rotate(np.diff(imu.xyz, axis=0))
    blind = ~Answers.of(practice.episode.seen).poses.valid[1:]
    noise = model.card.filter_noise
    episode = test.episode

    # The bound would silence the losers, and leave nothing to compare.
    with mock.patch.object(Limits, 'allow', return_value=True):
        poses: dict[str, Pose] = {
            'the IMU alone': Answers.of(episode.play(noise)[0]).poses,
            'tracked corners': test.with_pictures().poses,
        }
        for name in steps[0]:
            gain = np.linalg.lstsq(steps[0][name][blind], velocity[blind], rcond=None)[0]
            sigma = (steps[0][name] @ gain - velocity)[blind].std(0)
            told = dict(zip(episode.time_ns[1:].tolist(), steps[1][name] @ gain, strict=True))
            poses[name] = Answers.of(episode.play(noise, _Told(told, sigma))[0]).poses
    at = test.spells(75)[0] + 74
    for name, each in poses.items():
        metres, degrees = np.median(
            np.nan_to_num(each[at].distance(episode.labels[at]), nan=np.inf), 1
        )
        targets.note(f'5 s away, with {name}: median mm', 1e3 * metres)
        targets.note(f'5 s away, with {name}: median deg', degrees)


def main(real: Path | None = None, minutes: float = 10) -> None:
    """Train on dives without motion capture, and score others. The kitchen gets a fifth as long."""
    targets = Targets()
    sets = [_without_mocap(dive(name)) for name in ('box', 'away-practice')]
    _aid(targets, EgomotionModel.load(_paths(targets, 'box', sets, dive('clear'), minutes)))
    if real:
        train, test = real_accuracy.folders('kitchen', real_data.kitchen(real))
        _paths(targets, 'kitchen', [train / 'set.h5'], test, minutes / 5)
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
