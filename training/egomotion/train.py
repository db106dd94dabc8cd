"""The steps of train_odometry."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.egomotion.clips import Clip, clips_of, snippet_view
from ros2_posenet.egomotion.model import (
    FUSED,
    SYSTEMS,
    WINDOW,
    EgomotionCard,
    EgomotionModel,
    steps_of,
)
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array
from ros2_posenet_training.egomotion import ensemble
from ros2_posenet_training.egomotion.inertial import dead_reckon
from ros2_posenet_training.egomotion.systems import GeoNet, SfMLearner
from ros2_posenet_training.runner.export import to_onnx, verify
from ros2_posenet_training.runner.loop import Recipe, fit
from ros2_posenet_training.runner.run import Run
from ros2_posenet_training.settings import EgomotionSettings

log = logging.getLogger('ros2_posenet')
_RECIPE = Recipe(batch=4, gpu_batch=32, learning_rate=5e-4, weight_decay=0.0, one_cycle=True)
_FLOW_SHARE = 0.1  # Of GeoNet's time, for its second stage.
_ENSEMBLE_BATCHES = 400
_MAX_IMU_GAP_S = 0.1


class Snippets(Dataset[tuple[Array]]):
    """Five frames in a row. Half play backwards, so that no direction is favoured."""

    def __init__(self, clips: list[Clip], seed: int) -> None:
        self._clips = clips
        self._seed = seed
        self._shares = np.array([len(clip) for clip in clips]) / sum(map(len, clips))

    def __getitem__(self, n: int) -> tuple[Array]:
        rng = np.random.default_rng([self._seed, n])
        clip = self._clips[rng.choice(len(self._clips), p=self._shares)]
        numbers = rng.integers(2, len(clip) - 2) + rng.choice([-1, 1]) * np.arange(-2, 3)
        return (np.stack([clip.picture(number) for number in numbers.tolist()]),)


def _export(network: nn.Module, example: Array, name: str, outputs: Sequence[str]) -> bytes:
    graph = to_onnx(network, [torch.from_numpy(example)], [name], list(outputs))
    verify(graph, network, example)
    return graph


def _share(settings: EgomotionSettings, share: float) -> EgomotionSettings:
    """Return the settings for a share of one system's training."""
    steps = settings.steps and max(round(settings.steps * share), 1)
    minutes = settings.minutes * share / len(SYSTEMS)
    return settings.model_copy(update={'minutes': minutes, 'steps': steps})


def train_egomotion(
    run: Run, sets: Sequence[LabelledSet], settings: EgomotionSettings
) -> EgomotionModel:
    torch.manual_seed(settings.seed)
    view = snippet_view(sets[0].segments[0].camera)
    clips = clips_of(sets, view)
    files = dict[str, bytes]()
    snippets = Snippets(clips, settings.seed)
    systems: list[SfMLearner | GeoNet] = [
        kind(view, settings.width) for kind in (SfMLearner, GeoNet)
    ]
    for name, system in zip(SYSTEMS, systems, strict=True):
        rigid_share = 1 - _FLOW_SHARE if isinstance(system, GeoNet) else 1
        fit(run, name, system, snippets, _share(settings, rigid_share), _RECIPE)
        if isinstance(system, GeoNet):
            system.rigid = False
            fit(run, f'{name} flow', system, snippets, _share(settings, _FLOW_SHARE), _RECIPE)
        files |= run.once(f'{name} files', partial(_export_system, name, system, snippets))
    card = EgomotionCard(view=view, training=settings.model_dump(mode='json'))
    model = EgomotionModel(card, files)
    return run.first(lambda: _add_ensemble(model, clips, settings))


def _export_system(name: str, system: SfMLearner | GeoNet, snippets: Snippets) -> dict[str, bytes]:
    example = snippets[0][0][None]
    return {
        f'{name}.onnx': _export(system.motion, example, 'snippet', ['source_from_centre']),
        f'{name}_scene.onnx': _export(system, example, 'snippet', system.OUTPUTS),
    }


def _add_ensemble(
    model: EgomotionModel, clips: list[Clip], settings: EgomotionSettings
) -> EgomotionModel:
    torch.manual_seed(settings.seed)
    examples = [np.empty((0, WINDOW, ensemble.INPUTS + ensemble.OUTPUTS), np.float32)]
    for clip in (clip for clip in clips if len(clip) > WINDOW):
        if (path := _supervision(clip)).valid.any():
            rows = np.hstack([*model.steps(clip).values(), steps_of(path)])
            examples.append(ensemble.windows(rows))
    joined = np.concatenate(examples)
    if not len(joined):
        log.warning(
            f'No {WINDOW} frames in a row have IMU samples or labels, so there is no ensemble.'
        )
        return model
    batches = min(settings.steps or _ENSEMBLE_BATCHES, _ENSEMBLE_BATCHES)
    network = ensemble.search(joined, batches)
    graph = _export(network, joined[:1, :, : ensemble.INPUTS].copy(), 'steps', ['fused_steps'])
    return replace(model, files=model.files | {f'{FUSED}.onnx': graph})


def _supervision(clip: Clip) -> Pose:
    """Return world_from_camera from the IMU; where the rig has none, from the labels."""
    imu = clip.data.imu(clip.segment)
    mount = clip.segment.rig.camera_from_imu
    if mount is None or len(imu) < WINDOW:
        return clip.data.camera_from_valve[clip.frames].inverse()
    world_from_imu = dead_reckon(imu).interpolate(clip.data.capture_ns[clip.frames], _MAX_IMU_GAP_S)
    return world_from_imu @ mount.inverse()
