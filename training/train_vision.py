"""The steps of train_posenet: map, train, export, check."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import nn

from ros2_posenet.core.arrays import spread
from ros2_posenet.core.errors import ModelError
from ros2_posenet.core.pose import FORWARD_FROM_OPTICAL, Pose
from ros2_posenet.core.threads import thread_map
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.estimation.model import MAP, VISION, Model, ModelCard, pack_map
from ros2_posenet.estimation.results import Fix
from ros2_posenet.estimation.runtime import Network
from ros2_posenet.estimation.uncertainty import Uncertainty
from ros2_posenet.estimation.view import landmark_view, posenet_view
from ros2_posenet.estimation.vision import Vision
from ros2_posenet.evaluation.replay import Answers
from ros2_posenet_training.covariance import fit_to_labels
from ros2_posenet_training.export import as_function, to_onnx
from ros2_posenet_training.frames import Frames
from ros2_posenet_training.landmark_net import LandmarkNet
from ros2_posenet_training.landmarks import COUNT
from ros2_posenet_training.loop import Recipe, choose_accelerator, fit
from ros2_posenet_training.posenet import BETA, PoseNet
from ros2_posenet_training.samples import LandmarkSamples, PoseSamples
from ros2_posenet_training.settings import TrainSettings
from ros2_posenet_training.splits import split
from ros2_posenet_training.valve_survey import survey_valve

log = logging.getLogger('ros2_posenet')
RECIPES = {
    'landmarks': Recipe(batch=8, learning_rate=3e-3, weight_decay=0.02, one_cycle=True),
    'resnet': Recipe(batch=16, learning_rate=1e-3, weight_decay=0.02, one_cycle=True),
    # The thesis's table 4.1. Without weight decay, AdamW is Adam.
    'googlenet': Recipe(batch=10, learning_rate=1e-4, weight_decay=0.0, one_cycle=False),
}


def train_vision(sets: Sequence[LabelledSet], settings: TrainSettings) -> Model:
    frames = Frames.of(sets)
    chosen, held_out = split(frames, settings)
    log.info(
        f'Training {settings.arch} on {chosen.sum()} frames, on the '
        f'{choose_accelerator(settings)}; {held_out.sum()} are held out.'
    )
    training, take = frames[chosen], frames.main_take
    checking = frames[held_out] if held_out.any() else training
    kind = 'Held-out' if held_out.any() else 'Training'
    card = ModelCard(
        architecture=settings.arch,
        camera=take.camera,
        view=(landmark_view if settings.arch == 'landmarks' else posenet_view)(take.camera),
        rig=take.rig,
        trained_on=frames.spans(chosen),
        training=settings.model_dump(mode='json'),
    )
    if settings.arch == 'landmarks':
        model = _train_landmarks(card, training, checking, settings)
        _check(model, checking, kind)
        return model
    trials = []
    for beta in settings.beta or [BETA[settings.arch]]:
        model = _train_posenet(card, training, checking, settings, beta)
        trials.append((_check(model, checking, f'Beta {beta:g}. {kind}'), beta, model))
    _, beta, model = min(trials, key=lambda trial: trial[0])
    if len(trials) > 1:
        log.info(f'Keeping beta {beta:g}: its two errors have the least product.')
    return model


def _train_landmarks(
    card: ModelCard, training: Frames, checking: Frames, settings: TrainSettings
) -> Model:
    torch.manual_seed(settings.seed)
    network = LandmarkNet(COUNT, settings)  # First, so that missing weights fail at once.
    landmarks, patch_map, uncertainty = survey_valve(training, checking, settings.wheel_radius_m)
    if len(landmarks) != COUNT:
        network = LandmarkNet(len(landmarks), settings)
    seen = fit(
        network,
        LandmarkSamples(training, card.view, settings.seed, landmarks),
        settings,
        RECIPES[settings.arch],
    )
    facts = card.training | {'samples': seen}
    card = card.model_copy(update={'uncertainty': uncertainty, 'training': facts})
    return _export(network, Model(card, {MAP: pack_map(landmarks, patch_map)}), checking)


def _train_posenet(
    card: ModelCard, training: Frames, checking: Frames, settings: TrainSettings, beta: float
) -> Model:
    torch.manual_seed(settings.seed)
    poses = FORWARD_FROM_OPTICAL @ training.camera_from_valve
    mean = np.r_[poses.xyz.mean(0), Rotation.from_matrix(poses.rotation).mean().as_quat()]
    network = PoseNet(torch.tensor(mean, dtype=torch.float32), settings, beta)
    samples = PoseSamples(training, card.view, settings.seed, augmented=settings.arch == 'resnet')
    facts = card.training | {
        'samples': fit(network, samples, settings, RECIPES[settings.arch]),
        'chosen_beta': beta,
    }
    claimed = Uncertainty(scale=(1, 1), valve=(0, 0))
    card = card.model_copy(update={'uncertainty': claimed, 'training': facts})
    model = _export(network, Model(card, {}), checking)
    answers, labels = _answers(model, checking)
    update = {'uncertainty': fit_to_labels(answers, labels)}
    return replace(model, card=card.model_copy(update=update))


def _export(network: nn.Module, model: Model, checking: Frames) -> Model:
    log.info(f'Trained on {model.card.training["samples"]} samples. Exporting.')
    view = model.card.view
    example = torch.zeros(1, view.height, view.width, 3, dtype=torch.uint8)
    output = 'landmarks' if MAP in model.files else 'forward_camera_from_valve'
    graph = to_onnx(network, [example], ['bgr'], [output])
    model = replace(model, files=model.files | {VISION: graph})
    check_export(Vision(model, Network(graph).run), Vision(model, as_function(network)), checking)
    return model


def check_export(exported: Vision, original: Vision, frames: Frames) -> None:
    """Hold the export to torch, from the stored image to the network's own, unrefined pose."""
    agree, both = [], []
    for index in spread(len(frames), 12):
        image = frames.picture(index), frames.camera(index)
        ours, theirs = exported.propose(*image), original.propose(*image)
        if isinstance(ours, Fix) and isinstance(theirs, Fix):
            both.append(ours.camera_from_valve.distance(theirs.camera_from_valve))
            agree.append(bool(np.less(both[-1], (1e-4, 0.02)).all()))
        else:
            agree.append(ours == theirs)
    # Rounding may tip a tie between two cells, or between two RANSAC samples.
    if np.mean(agree) < 0.75:
        raise ModelError(
            'The ONNX export gives other poses than torch. Upgrade torch, onnxscript and '
            'onnxruntime, and train again.'
        )
    if both:
        metres, degrees = np.median(both, 0)
        log.info(f'ONNX matches torch: {1e3 * metres:.4f} mm and {degrees:.4f} degrees apart.')


def _answers(model: Model, frames: Frames) -> tuple[Answers, Pose]:
    vision = Vision(model, Network(model.files[VISION]).run)
    frames = frames[spread(len(frames), 300)]
    results = thread_map(
        lambda index: vision.locate(frames.picture(index), frames.camera(index)), range(len(frames))
    )
    return Answers.of(list(results)), frames.camera_from_valve


def _check(model: Model, frames: Frames, kind: str) -> float:
    """Log the median errors against the labels, and return their product."""
    answers, labels = _answers(model, frames)
    found = answers.poses.valid
    if not found.any():
        log.warning(f'{kind} frames: none gets a pose. Train for longer.')
        return np.inf
    metres, degrees = np.median(answers.poses[found].distance(labels[found]), 1)
    log.info(
        f'{kind} frames: {found.mean():.0%} get a pose, a median of '
        f'{1e3 * metres:.2f} mm and {degrees:.3f} degrees from their labels.'
    )
    return float(metres * degrees)
