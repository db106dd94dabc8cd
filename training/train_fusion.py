"""The steps of train_fusion: tune the filter, train the LSTM around it, compare, export."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ros2_posenet.core.arrays import Array, norm
from ros2_posenet.core.pose import Pose
from ros2_posenet.core.progress import progress
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.estimation import advisor as lstm
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.filter import FilterNoise
from ros2_posenet.estimation.model import FUSION, Model
from ros2_posenet.estimation.runtime import Network
from ros2_posenet.evaluation.metrics import cell, summarise
from ros2_posenet.evaluation.replay import Answers
from ros2_posenet_training.episodes import Episode, gather_episodes
from ros2_posenet_training.export import as_function, to_onnx, verify
from ros2_posenet_training.filter_tuning import tune_filter
from ros2_posenet_training.fusion_examples import make_examples
from ros2_posenet_training.fusion_net import FusionNet
from ros2_posenet_training.settings import FusionSettings

_SEQUENCE, _BATCH, _CHECKS = 48, 32, 3
_VELOCITY = slice(lstm.VELOCITY_CHANGE.start, None)


def train_fusion(
    sets: Sequence[LabelledSet], model: Model, settings: FusionSettings
) -> tuple[Model, list[list[str]]]:
    """Return the model with fusion, and a comparison on frames that nothing was fitted to."""
    with threadpool_limits(1):
        return fit_fusion(gather_episodes(sets, Estimator(model, device='cpu')), model, settings)


def fit_fusion(
    episodes: list[Episode], model: Model, settings: FusionSettings
) -> tuple[Model, list[list[str]]]:
    torch.manual_seed(settings.seed)
    torch.set_num_threads(1)
    rng = np.random.default_rng(settings.seed)
    choosing, testing = episodes[1::4], episodes[2::4]
    training = episodes[0::4] + episodes[3::4]
    noise = tune_filter(training[:4])
    network = _train(training, choosing, noise, settings, rng)

    example = [torch.zeros(1, size) for size in (lstm.FEATURES, lstm.MEMORY, lstm.MEMORY)]
    graph = to_onnx(
        network, example, ['features', 'hidden', 'cell'], ['advice', 'next_hidden', 'next_cell']
    )
    step = Network(graph).run
    verify(graph, network, *(rng.standard_normal(tensor.shape, np.float32) for tensor in example))
    card = model.card.model_copy(update={'filter_noise': noise})
    trained = replace(model, card=card, files=model.files | {FUSION: graph})
    return trained, _compare(testing, noise, step, rng)


def _train(
    training: list[Episode],
    choosing: list[Episode],
    noise: FilterNoise,
    settings: FusionSettings,
    rng: np.random.Generator,
) -> FusionNet:
    """Return the checkpoint that does best in trouble without doing worse out of it."""
    features, targets = make_examples(training, noise, rng)
    trials = choosing, [episode.troubled(rng) for episode in choosing for _ in range(5)]
    network = FusionNet()
    best, best_gain, plain = network.muted(slice(None)), 0.0, _play(trials, noise, None)
    optimiser = torch.optim.AdamW(network.parameters(), 5e-3, weight_decay=0.05)
    length = min(_SEQUENCE, len(features))
    for step in progress(range(1, settings.steps + 1), 'Training'):
        rows = rng.integers(len(features) - length + 1, size=(_BATCH, 1)) + np.arange(length)
        optimiser.zero_grad()
        network.loss(features[rows], targets[rows]).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        if step % -(-settings.steps // _CHECKS) == 0 or step == settings.steps:
            # A good IMU is the better guide to velocity, so advice on that must win clearly.
            for candidate, doubt in (
                (network.muted(_VELOCITY), 0),
                (network.muted(slice(0)), 0.15),
            ):
                ratio = _ratios(_play(trials, noise, candidate), plain)
                # A few rare events decide the last two, so they are held only to their mean.
                if (ratio[:-2] < 1.005).all() and (
                    gain := 1 - ratio[-2:].mean() - doubt
                ) > best_gain:
                    best, best_gain = candidate, gain
    return best


def _play(
    trials: Sequence[list[Episode]], noise: FilterNoise, network: FusionNet | None
) -> list[Array]:
    """Return sizes in position and rotation: of calm innovations, then calm and troubled errors.

    Innovations are there because label noise hides a small loss of accuracy.
    """
    sizes: list[Array] = []
    advisor = lstm.Advisor(as_function(network)) if network else None
    for episodes in trials:
        plays = [each.play(noise, advisor) for each in episodes]
        poses = Answers.of([result for results, _ in plays for result in results]).poses
        if not sizes:
            sizes.append(np.array([miss for _, pairs in plays for miss, _ in pairs]))
        sizes.append(poses.minus(Pose.stack([episode.labels for episode in episodes])))
    return [norm(size.reshape(-1, 2, 3)) for size in sizes]


def _ratios(ours: list[Array], plain: list[Array]) -> Array:
    """Compare RMS errors where both have a pose. Silence must not win, so poses are counted too."""
    ratios = [(ours[0].sum(0) + 1e-9) / (plain[0].sum(0) + 1e-9)]
    for new, old in zip(ours[1:], plain[1:], strict=True):
        both = np.isfinite(new + old)[:, 0]
        ratios.append([(np.isfinite(old).sum() + 1) / (np.isfinite(new).sum() + 1)])
        ratios.append(
            np.sqrt(((new[both] ** 2).sum(0) + 1e-12) / ((old[both] ** 2).sum(0) + 1e-12))
        )
    return np.concatenate(ratios)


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
            'filter with LSTM': [e.play(noise, lstm.Advisor(step))[0] for e in group],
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
