"""Turns a trained vision network into a model's files, and checks them on stored frames."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import safetensors.torch
import torch
from torch import nn

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.limits import Limits
from ros2_posenet.localization.localizer import Localizer
from ros2_posenet.localization.results import Fix
from ros2_posenet.mapping.frames import Frames
from ros2_posenet.model.runtime import Network
from ros2_posenet.model.valve_model import VISION, VISION_INT8, WEIGHTS, Model
from ros2_posenet.util.arrays import evenly_spaced
from ros2_posenet.util.errors import ModelError
from ros2_posenet.util.progress import progress
from ros2_posenet.util.threads import thread_map
from ros2_posenet_training.runner.export import as_function, to_onnx
from ros2_posenet_training.vision.quantise import to_int8
from ros2_posenet_training.vision.samples import LandmarkSamples

log = logging.getLogger('ros2_posenet')
_CHECKS = 300
_CALIBRATION_VIEWS = 100
# The export must give torch's pose within these bounds, on most of a few frames. Rounding may tip
# a tie between two cells, or between two RANSAC samples.
_COMPARED_FRAMES = 12
_SAME_POSE_M = 1e-4
_SAME_POSE_DEG = 0.02
_MIN_AGREEING_SHARE = 0.75
# What the int8 graph must reach, beside the fp32 one.
_MIN_INT8_POSES = 0.99
_MAX_INT8_ERROR = 1.05


def export(network: nn.Module, model: Model, checking: Frames) -> Model:
    view = model.card.view
    example = torch.zeros(1, view.height, view.width, 3, dtype=torch.uint8)
    graph = to_onnx(network, [example], ['bgr'], [model.card.family.output])
    weights = {  # Half precision is plenty for filters that will be trained further.
        name: (value.half() if value.ndim == 4 else value).contiguous()
        for name, value in network.state_dict().items()
    }
    files = {VISION: graph, WEIGHTS: safetensors.torch.save(weights)}
    model = replace(model, files=model.files | files)
    exported = Localizer(model, Network(graph).run)
    original = Localizer(model, as_function(network))
    _hold_to_torch(exported, original, checking)
    return model


def _hold_to_torch(exported: Localizer, original: Localizer, frames: Frames) -> None:
    """Compare from the stored image to the network's own, unrefined pose."""
    agree = []
    distances = []
    for index in evenly_spaced(len(frames), _COMPARED_FRAMES):
        image = frames.picture(index), frames.camera(index)
        ours = exported.propose(*image)
        theirs = original.propose(*image)
        if isinstance(ours, Fix) and isinstance(theirs, Fix):
            metres, degrees = ours.camera_from_valve.distance(theirs.camera_from_valve)
            distances.append((metres, degrees))
            agree.append(bool(metres < _SAME_POSE_M and degrees < _SAME_POSE_DEG))
        else:
            agree.append(ours == theirs)
    if np.mean(agree) < _MIN_AGREEING_SHARE:
        raise ModelError(
            'The ONNX export gives other poses than torch. Upgrade torch, onnxscript and '
            'onnxruntime, and train again.'
        )
    if distances:
        metres, degrees = np.median(distances, 0)
        log.info(f'ONNX matches torch: {1e3 * metres:.4f} mm and {degrees:.4f} degrees apart.')


@dataclass(frozen=True, eq=False)
class Check:
    """What one graph of a model says of some frames."""

    answers: Answers
    labels: Pose

    @staticmethod
    def of(model: Model, frames: Frames, limits: Limits, graph: str = VISION) -> Check:
        vision = Localizer(model, Network(model.files[graph]).look, limits)
        frames = frames[evenly_spaced(len(frames), _CHECKS)]
        results = thread_map(
            lambda n: vision.locate(frames.picture(n), frames.camera(n), frames.twists[n]),
            range(len(frames)),
        )
        answers = Answers.of(list(progress(results, 'Checking', len(frames))))
        return Check(answers, frames.camera_from_valve)

    @property
    def found(self) -> float:
        return float(self.answers.poses.valid.mean())

    @property
    def medians(self) -> tuple[float, float]:
        """Metres and degrees from the labels, over the frames with a pose."""
        if not (found := self.answers.poses.valid).any():
            return np.inf, np.inf
        return tuple(np.median(self.answers.poses[found].distance(self.labels[found]), 1))

    def tell(self, frames: str) -> None:
        if not self.found:
            log.warning(f'{frames}: none gets a pose. Train for longer.')
            return
        metres, degrees = self.medians
        log.info(
            f'{frames}: {self.found:.0%} get a pose, a median of '
            f'{1e3 * metres:.2f} mm and {degrees:.3f} degrees from their labels.'
        )


def add_int8(
    model: Model, samples: LandmarkSamples, checking: Frames, limits: Limits
) -> tuple[Model, Check]:
    """Add the graph for CPUs, unless it loses poses or accuracy."""
    plain = Check.of(model, checking, limits)
    if not plain.found:
        return model, plain
    graph = to_int8(model.files[VISION], (samples[n][0] for n in range(_CALIBRATION_VIEWS)))
    quick = replace(model, files=model.files | {VISION_INT8: graph})
    check = Check.of(quick, checking, limits, VISION_INT8)
    keeps_poses = check.found >= _MIN_INT8_POSES * plain.found
    keeps_accuracy = max(np.divide(check.medians, plain.medians)) < _MAX_INT8_ERROR
    if keeps_poses and keeps_accuracy:
        return quick, check
    log.info('In int8 the network does worse, so a CPU will run it in fp32.')
    return model, plain
