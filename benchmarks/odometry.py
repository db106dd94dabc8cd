"""The learned odometry, and whether it should aid the filter: python -m benchmarks.odometry"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro

from benchmarks import real_accuracy, real_data, store
from benchmarks.cache import cached
from benchmarks.common import WORK, Targets, command
from benchmarks.sequences import ReplaySequence, median_error
from ros2_posenet.egomotion.clips import clips_of
from ros2_posenet.egomotion.model import FUSED, SYSTEMS, EgomotionModel
from ros2_posenet.fusion import learned_noise
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.limits import Limits
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.sensors.rig import Rig, load_rig, save_rig
from ros2_posenet.sim.dive import CAMERA_HZ
from ros2_posenet.util.arrays import Array
from ros2_posenet_training.learned_noise.episodes import Episode

# The usual limits would silence the losers, and leave nothing to compare.
_WIDEST_LIMITS = Limits(max_error_m=1, max_error_deg=45, coast_slack=2)
_AWAY_FRAMES = 5 * CAMERA_HZ
_KITCHEN_SHARE = 1 / 5  # Of the minutes.


def _without_mocap(folder: Path) -> Path:
    def make(draft: Path) -> None:
        given = load_rig(folder / 'rig.yaml').model_dump(
            exclude={'mocap', 'template_from_valve'}, exclude_none=True
        )
        rig = draft.with_name('rig.yaml')
        save_rig(rig, Rig.model_validate(given))
        command('label_bags', folder / 'bag', '--rig', rig, '-o', draft)

    files = [*store.makers(), Path(__file__)]
    return cached(store.STORE / 'dives' / 'unlabelled.h5', folder, files, make)


def _train(name: str, sets: list[Path], minutes: float) -> Path:
    return store.trained(f'{name}-odometry', 'train_odometry', sets, '--minutes', float(minutes))


def _gains_from_fusion(name: str, model: Path, folder: Path) -> dict[str, float]:
    """Return by how many percent fusion cuts each error of the better single network."""
    output = WORK / 'odometry' / name
    options = '--model', model, '--truth', folder / 'truth.tum', '-o', output
    command('evaluate_odometry', folder / 'set.h5', *options)
    scores = json.loads((output / 'metrics.json').read_text())
    metrics = {
        'ATE': {method: score['ate'] for method, score in scores.items()},
        'Sim(3) APE': {method: score['ape']['sim3']['rmse'] for method, score in scores.items()},
    }
    gains = {}
    for metric, errors in metrics.items():
        best_single = min(errors[system] for system in SYSTEMS)
        gains[f'{name}: fusion cuts the {metric} by, %'] = 100 * (1 - errors[FUSED] / best_single)
    return gains


class _VelocityAid(learned_noise.LearnedNoiseModel):
    """Gives the filter a velocity for each frame, as the LSTM would while blind."""

    def __init__(self, velocities: dict[int, Array], sigma: Array) -> None:
        self._velocities = velocities
        self._sigma = sigma

    def reset(self) -> None:
        """It has no memory."""

    def predict(self, snapshot: learned_noise.FilterSnapshot) -> Array:
        change = self._velocities[snapshot.state.time_ns] - snapshot.last_velocity
        log_scale = np.log(self._sigma / learned_noise.VELOCITY_SIGMA)
        output = np.zeros(learned_noise.OUTPUTS)
        output[learned_noise.VELOCITY_CHANGE] = change / learned_noise.VELOCITY_UNIT
        output[learned_noise.VELOCITY_LOG_SCALE] = log_scale
        return output


def _coast(model: Model, episode: Episode, aid: _VelocityAid | None = None) -> Pose:
    """Run the bare filter on vision's fixes, within the widest limits."""
    episode = replace(episode, config=model.card.config.fusion)
    results, _ = episode.play(model.card.filter_noise, aid, _WIDEST_LIMITS)
    return Answers.of(results).poses


def _aid(targets: Targets, odometry: EgomotionModel) -> None:
    """Each network's motion becomes a velocity, by a regression on the truth of another dive."""
    model = Model.load(DEMO_MODEL)
    practice = ReplaySequence(model, 'away-practice')
    scored = ReplaySequence(model, 'away')
    practice_steps = odometry.steps(clips_of([practice.data], odometry.card.view)[0])
    scored_steps = odometry.steps(clips_of([scored.data], odometry.card.view)[0])
    valve_from_imu = practice.episode.labels.inverse() @ practice.episode.camera_from_imu
    velocity = CAMERA_HZ * valve_from_imu[1:].inverse().rotate(np.diff(valve_from_imu.xyz, axis=0))
    blind = ~Answers.of(practice.episode.seen).poses.valid[1:]

    episode = scored.episode
    methods = {
        'the IMU alone': _coast(model, episode),
        'tracked corners': scored.with_images(_WIDEST_LIMITS).poses,
    }
    for name, steps in practice_steps.items():
        gain = np.linalg.lstsq(steps[blind], velocity[blind], rcond=None)[0]
        sigma = (steps @ gain - velocity)[blind].std(0)
        velocities = dict(zip(episode.time_ns[1:].tolist(), scored_steps[name] @ gain, strict=True))
        methods[name] = _coast(model, episode, _VelocityAid(velocities, sigma))
    starts, _ = scored.blind_spells(_AWAY_FRAMES)
    last = starts + _AWAY_FRAMES - 1
    for name, poses in methods.items():
        mm, deg = median_error(np.array(poses[last].distance(episode.labels[last])))
        targets.note(f'5 s away, with {name}: median mm', mm)
        targets.note(f'5 s away, with {name}: median deg', deg)


def main(real: Path | None = None, minutes: float = 10) -> None:
    """Train on dives without motion capture, and score others. The kitchen gets a fifth as long."""
    targets = Targets()
    sets = [_without_mocap(store.dive(name)) for name in ('box', 'away-practice')]
    model = _train('box', sets, minutes)
    for name, gain in _gains_from_fusion('box', model, store.dive('clear')).items():
        targets.at_least(name, gain, 40)
    _aid(targets, EgomotionModel.load(model))
    if real:
        train, test = real_accuracy.folders('kitchen', real_data.kitchen(real))
        model = _train('kitchen', [train / 'set.h5'], _KITCHEN_SHARE * minutes)
        for name, gain in _gains_from_fusion('kitchen', model, test).items():
            targets.note(name, gain)
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
