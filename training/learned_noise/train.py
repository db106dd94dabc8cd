"""The steps of train_fusion: tune the filter, train the LSTM around it, compare, export."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ros2_posenet.config.fusion import FilterNoise
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.evaluation.metrics import cell, summarise
from ros2_posenet.fusion import learned_noise as lstm
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.model.runtime import Network
from ros2_posenet.model.valve_model import LEARNED_NOISE, Model
from ros2_posenet.util.progress import progress
from ros2_posenet_training.learned_noise.episodes import Episode, gather_episodes
from ros2_posenet_training.learned_noise.examples import make_examples
from ros2_posenet_training.learned_noise.filter_tuning import tune_filter
from ros2_posenet_training.learned_noise.network import NoiseNet
from ros2_posenet_training.learned_noise.trials import Trials
from ros2_posenet_training.runner.export import to_onnx, verify
from ros2_posenet_training.runner.run import Run
from ros2_posenet_training.settings import FusionSettings

_SEQUENCE = 48
_BATCH = 32
_LEARNING_RATE = 5e-3
_WEIGHT_DECAY = 0.05
_MAX_GRADIENT = 1.0
_TUNING_EPISODES = 4
_TROUBLED_REPEATS = 3
# A good IMU is the better guide to velocity, so the LSTM must win clearly.
_VELOCITY_HANDICAP = 0.15
_CHECKS = 3
_SAVE_STEPS = 100
_VELOCITY = slice(lstm.VELOCITY_CHANGE.start, None)


def train_fusion(
    run: Run, sets: Sequence[LabelledSet], model: Model, settings: FusionSettings
) -> tuple[Model, list[list[str]]]:
    """Return the new model, and a comparison on frames that nothing was fitted to."""
    threadpool_limits(1)
    torch.set_num_threads(1)
    episodes = run.once('episodes', lambda: gather_episodes(sets, Estimator(model, device='cpu')))
    choosing = episodes[1::4]
    testing = episodes[2::4]
    training = episodes[0::4] + episodes[3::4]
    noise = run.once('noise', lambda: tune_filter(training[:_TUNING_EPISODES]))
    network = _train_network(run, training, choosing, noise, settings)

    rng = np.random.default_rng(settings.seed)
    example = [torch.zeros(1, size) for size in (lstm.FEATURES, lstm.MEMORY, lstm.MEMORY)]
    graph = to_onnx(
        network, example, ['features', 'hidden', 'cell'], ['advice', 'next_hidden', 'next_cell']
    )
    step = Network(graph).run
    verify(graph, network, *(rng.standard_normal(tensor.shape, np.float32) for tensor in example))
    fitted = {'filter_noise': noise, 'noise_features_version': lstm.LATEST_FEATURES}
    card = model.card.model_copy(update=fitted | {'noise_model_origin': (0, 0, 0)})
    trained = Model(card, model.files | {LEARNED_NOISE: graph})
    return trained, _compare(testing, noise, step, rng)


@dataclass
class _Search:
    """How far the LSTM has got, and the checkpoint that has done best."""

    network: NoiseNet
    optimiser: torch.optim.Optimizer
    rng: np.random.Generator
    best: NoiseNet
    gain: float = 0.0
    step: int = 0

    def judge(self, trials: Trials) -> None:
        """Try the network without its corrections of the velocity, and with them."""
        for muted, handicap in ((_VELOCITY, 0), (slice(0), _VELOCITY_HANDICAP)):
            candidate = self.network.muted(muted)
            gain = trials.gain(candidate) - handicap
            if gain > self.gain:
                self.best = candidate
                self.gain = gain


def _train_network(
    run: Run,
    training: list[Episode],
    choosing: list[Episode],
    noise: FilterNoise,
    settings: FusionSettings,
) -> NoiseNet:
    """Return the checkpoint that does best in trouble without doing worse out of it."""
    torch.manual_seed(settings.seed)
    for_examples, for_trials, for_batches = np.random.default_rng(settings.seed).spawn(3)
    features, targets = run.once('examples', lambda: make_examples(training, noise, for_examples))
    trials = Trials(choosing, noise, for_trials)
    network = NoiseNet()
    optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    fresh = _Search(network, optimiser, for_batches, network.muted(slice(None)))
    search: _Search = run.workspace.load('search') or fresh
    length = min(_SEQUENCE, len(features))
    for _ in progress(range(search.step, settings.steps), 'Training'):
        search.step += 1
        rows = search.rng.integers(len(features) - length + 1, size=(_BATCH, 1)) + np.arange(length)
        search.optimiser.zero_grad()
        loss = search.network.loss(features[rows], targets[rows])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(search.network.parameters(), _MAX_GRADIENT)
        search.optimiser.step()
        run.plot('fusion/loss', loss.item(), search.step)
        last = search.step == settings.steps
        if last or search.step % math.ceil(settings.steps / _CHECKS) == 0:
            search.judge(trials)
            run.plot('fusion/gain with made-up faults', search.gain, search.step)
        if last or search.step % _SAVE_STEPS == 0:
            run.workspace.save('search', search)
    return search.best


def _compare(
    episodes: list[Episode], noise: FilterNoise, step: lstm.Step, rng: np.random.Generator
) -> list[list[str]]:
    rows = [
        [
            'Held-out frames, against labels',
            'with a pose',
            'median mm',
            'RMS mm',
            'median deg',
            'RMS deg',
        ]
    ]
    troubled = [episode.troubled(rng) for episode in episodes for _ in range(_TROUBLED_REPEATS)]
    for kind, group in (('as recorded', episodes), ('with made-up faults', troubled)):
        labels = Pose.stack([episode.labels for episode in group])
        for method, results in {
            'vision alone': [e.seen for e in group],
            'tuned filter': [e.play(noise)[0] for e in group],
            'filter with LSTM': [e.play(noise, lstm.LearnedNoiseModel(step))[0] for e in group],
        }.items():
            poses = Answers.of([result for part in results for result in part]).poses
            summary = summarise(poses[labels.valid], labels[labels.valid])
            errors = (
                cell(summary[key][statistic])
                for key in ('position_mm', 'rotation_deg')
                for statistic in ('median', 'rms')
            )
            found = f'{summary["found"]}/{summary["frames"]}'
            rows.append([f'{method}, {kind}', found, *errors])
    return rows
