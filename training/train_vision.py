"""The steps of train_posenet: map, train, export, check."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import nn

from ros2_posenet.core.arrays import norm, spread
from ros2_posenet.core.errors import ModelError
from ros2_posenet.core.pose import FORWARD_FROM_OPTICAL, Pose
from ros2_posenet.core.threads import thread_map
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.estimation.model import MAP, VISION, Model, ModelCard, pack_map
from ros2_posenet.estimation.results import Fix
from ros2_posenet.estimation.runtime import Network
from ros2_posenet.estimation.view import landmark_view, posenet_view
from ros2_posenet.estimation.vision import Vision
from ros2_posenet.mapping.build import build_map
from ros2_posenet_training.export import as_function, to_onnx
from ros2_posenet_training.frames import Frames
from ros2_posenet_training.landmark_net import LandmarkNet
from ros2_posenet_training.landmarks import COUNT, choose_landmarks
from ros2_posenet_training.loop import choose_accelerator, fit
from ros2_posenet_training.posenet import PoseNet
from ros2_posenet_training.samples import LandmarkSamples, PoseSamples
from ros2_posenet_training.settings import TrainSettings

log = logging.getLogger('ros2_posenet')


def train_vision(sets: Sequence[LabelledSet], settings: TrainSettings) -> Model:
    frames = Frames.of(sets)
    held_out = frames.held_out(settings.holdout)
    training, take = frames[~held_out], frames.main_take
    log.info(
        f'Training {settings.arch} on {len(training)} frames, on the '
        f'{choose_accelerator(settings)}; {held_out.sum()} are held out.'
    )
    torch.manual_seed(settings.seed)
    files: dict[str, bytes] = {}
    network: nn.Module
    if settings.arch == 'landmarks':
        network = LandmarkNet(COUNT, settings)  # First, so that missing weights fail at once.
        view, views = landmark_view(take.camera), training.views()
        survey = build_map(views)
        landmarks = choose_landmarks(survey, views)
        log.info(f'Mapped {len(survey.patch_map)} points, and chose {len(landmarks)} landmarks.')
        if len(landmarks) < COUNT:
            network = LandmarkNet(len(landmarks), settings)
        files[MAP] = pack_map(landmarks, survey.patch_map)
        seen = fit(network, LandmarkSamples(training, view, settings.seed, landmarks), settings)
    else:
        view, poses = posenet_view(take.camera), FORWARD_FROM_OPTICAL @ training.camera_from_valve
        mean = np.r_[poses.xyz.mean(0), Rotation.from_matrix(poses.rotation).mean().as_quat()]
        network = PoseNet(torch.tensor(mean, dtype=torch.float32), settings)
        samples = PoseSamples(training, view, settings.seed, augmented=settings.arch == 'resnet')
        seen = fit(network, samples, settings)
    log.info(f'Trained on {seen} samples. Exporting.')

    example = torch.zeros(1, view.height, view.width, 3, dtype=torch.uint8)
    output = 'landmarks' if settings.arch == 'landmarks' else 'forward_camera_from_valve'
    files[VISION] = to_onnx(network, [example], ['bgr'], [output])
    card = ModelCard(
        architecture=settings.arch,
        camera=take.camera,
        view=view,
        rig=take.rig,
        trained_on=frames.spans(~held_out),
        training=settings.model_dump(mode='json') | {'samples': seen},
    )
    model = Model(card, files)
    exported = Vision(model, Network(files[VISION]).run)
    checking = frames[held_out] if held_out.any() else training
    check_export(exported, Vision(model, as_function(network)), checking)
    return _with_uncertainty(
        model, exported, checking, 'Held-out' if held_out.any() else 'Training'
    )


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


def _with_uncertainty(model: Model, vision: Vision, frames: Frames, kind: str) -> Model:
    frames = frames[spread(len(frames), 400)]
    results = thread_map(
        lambda index: vision.locate(frames.picture(index), frames.camera(index)), range(len(frames))
    )
    poses = Pose.stack(
        [r.camera_from_valve if isinstance(r, Fix) else Pose.missing() for r in results]
    )
    metres, degrees = (e[poses.valid] for e in poses.distance(frames.camera_from_valve))
    if not len(metres):
        log.warning(f'{kind} frames: none gets a pose. Train for longer.')
        return model
    log.info(
        f'{kind} frames: {poses.valid.mean():.0%} get a pose, a median of '
        f'{1e3 * np.median(metres):.2f} mm and {np.median(degrees):.3f} degrees from their labels.'
    )
    update: dict[str, object] = {}
    if model.card.architecture != 'landmarks':  # A PoseNet has no covariance of its own.
        share = metres / norm(frames.camera_from_valve.xyz[poses.valid])
        rms = [float(np.sqrt(np.mean(e**2) / 3)) for e in (share, np.radians(degrees))]
        update = {'sigma_floor': tuple(rms)}
    return replace(model, card=model.card.model_copy(update=update))
