"""The steps of train_fusion: tune the filter, train the LSTM around it, compare, export."""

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
from ros2_posenet_training.learned_noise.network import FusionNet
from ros2_posenet_training.learned_noise.trials import Trials
from ros2_posenet_training.runner.export import to_onnx, verify
from ros2_posenet_training.runner.run import Run
from ros2_posenet_training.settings import FusionSettings

_SEQUENCE = 48
_BATCH = 32
_CHECKS = 3
_SAVE_STEPS = 100
_VELOCITY = slice(lstm.VELOCITY_CHANGE.start, None)


def train_fusion(
    run: Run, sets: Sequence[LabelledSet], model: Model, settings: FusionSettings
) -> tuple[Model, list[list[str]]]:
    """Return the model with fusion, and a comparison on frames that nothing was fitted to."""
    threadpool_limits(1)
    torch.set_num_threads(1)
    episodes = run.once('episodes', lambda: gather_episodes(sets, Estimator(model, device='cpu')))
    choosing = episodes[1::4]
    testing = episodes[2::4]
    training = episodes[0::4] + episodes[3::4]
    noise = run.once('noise', lambda: tune_filter(training[:4]))
    network = _train(run, training, choosing, noise, settings)

    rng = np.random.default_rng(settings.seed)
    example = [torch.zeros(1, size) for size in (lstm.FEATURES, lstm.MEMORY, lstm.MEMORY)]
    graph = to_onnx(
        network, example, ['features', 'hidden', 'cell'], ['advice', 'next_hidden', 'next_cell']
    )
    step = Network(graph).run
    verify(graph, network, *(rng.standard_normal(tensor.shape, np.float32) for tensor in example))
    card = model.card.model_copy(update={'filter_noise': noise})
    trained = Model(card, model.files | {LEARNED_NOISE: graph})
    return trained, _compare(testing, noise, step, rng)


@dataclass
class _Search:
    """How far the LSTM has got, and the checkpoint that has done best."""

    network: FusionNet
    optimiser: torch.optim.Optimizer
    rng: np.random.Generator
    best: FusionNet
    gain: float = 0.0
    step: int = 0


def _train(
    run: Run,
    training: list[Episode],
    choosing: list[Episode],
    noise: FilterNoise,
    settings: FusionSettings,
) -> FusionNet:
    """Return the checkpoint that does best in trouble without doing worse out of it."""
    torch.manual_seed(settings.seed)
    for_examples, for_trials, for_batches = np.random.default_rng(settings.seed).spawn(3)
    features, targets = run.once('examples', lambda: make_examples(training, noise, for_examples))
    trials = Trials(choosing, noise, for_trials)
    network = FusionNet()
    optimiser = torch.optim.AdamW(network.parameters(), 5e-3, weight_decay=0.05)
    fresh = _Search(network, optimiser, for_batches, network.muted(slice(None)))
    at: _Search = run.workspace.load('search') or fresh
    length = min(_SEQUENCE, len(features))
    for _ in progress(range(at.step, settings.steps), 'Training'):
        at.step += 1
        rows = at.rng.integers(len(features) - length + 1, size=(_BATCH, 1)) + np.arange(length)
        at.optimiser.zero_grad()
        (loss := at.network.loss(features[rows], targets[rows])).backward()
        torch.nn.utils.clip_grad_norm_(at.network.parameters(), 1.0)
        at.optimiser.step()
        run.plot('fusion/loss', loss.item(), at.step)
        if at.step % -(-settings.steps // _CHECKS) == 0 or at.step == settings.steps:
            # A good IMU is the better guide to velocity, so advice on that must win clearly.
            for muted, doubt in ((_VELOCITY, 0), (slice(0), 0.15)):
                if (gain := trials.gain(candidate := at.network.muted(muted)) - doubt) > at.gain:
                    at.best = candidate
                    at.gain = gain
            run.plot('fusion/gain with made-up faults', at.gain, at.step)
        if at.step % _SAVE_STEPS == 0 or at.step == settings.steps:
            run.workspace.save('search', at)
    return at.best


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
    troubled = [episode.troubled(rng) for episode in episodes for _ in range(3)]
    for kind, group in (('as recorded', episodes), ('with made-up faults', troubled)):
        labels = Pose.stack([episode.labels for episode in group])
        for method, results in {
            'vision alone': [e.seen for e in group],
            'tuned filter': [e.play(noise)[0] for e in group],
            'filter with LSTM': [e.play(noise, lstm.LearnedNoiseModel(step))[0] for e in group],
        }.items():
            poses = Answers.of([result for part in results for result in part]).poses
            s = summarise(poses[labels.valid], labels[labels.valid])
            errors = (
                cell(s[key][kind])
                for key in ('position_mm', 'rotation_deg')
                for kind in ('median', 'rms')
            )
            rows.append([f'{method}, {kind}', f'{s["found"]}/{s["frames"]}', *errors])
    return rows
