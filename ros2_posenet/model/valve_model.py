"""The model folder. docs/formats.md describes it."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ros2_posenet.config.fusion import FilterNoise
from ros2_posenet.config.model import ModelConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.model.architectures import FAMILIES, Architecture, Family
from ros2_posenet.model.folder import Card, ModelFolder, Stored
from ros2_posenet.model.uncertainty import Uncertainty
from ros2_posenet.model.valve_map import ValveMap, add_region
from ros2_posenet.sensors.images import Frame
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import DataError
from ros2_posenet.util.migrations import only_adds_keys
from ros2_posenet.util.settings import Settings

VISION = 'vision.onnx'
VISION_INT8 = 'vision_int8.onnx'
WEIGHTS = 'weights.safetensors'
MAP = 'map.npz'
LEARNED_NOISE = 'fusion.onnx'
DEMO_MODEL = Path(__file__).parents[1] / 'demo_model'
_NO_MOVE = 1e-6  # Transform.of rounds to a tenth of this.


class Span(Settings):
    """A stretch of one recording, by the images' own stamps, both ends included."""

    first_ns: int
    last_ns: int
    first_checksum: int
    """Of the first frame's bytes, since two recordings may have the same stamps."""


class Move(Settings):
    """How mark_panel has moved the valve frame since training."""

    rig_before: Rig
    before_from_valve: Transform = Transform()

    def outdates(self, rig: Rig) -> bool:
        """Tell whether labels that were made with this rig are in the frame from before."""
        before = self.rig_before
        same = (rig.template_from_valve, rig.survey) == (before.template_from_valve, before.survey)
        pose = self.before_from_valve.pose
        undone = np.allclose(pose.row(), pose.identity().row(), atol=_NO_MOVE)
        return same and not undone


def _to_version_3(stored: Stored) -> None:
    if MAP in stored.files:
        stored.files[MAP] = add_region(stored.files[MAP])


class ModelCard(Card):
    FILE = 'model.json'
    WRITER = 'train_posenet'
    READ = (LEARNED_NOISE, MAP, VISION, VISION_INT8, WEIGHTS)
    SPARE = (WEIGHTS,)
    MIGRATIONS = (only_adds_keys, _to_version_3, only_adds_keys)
    architecture: Architecture
    camera: Camera
    """Filmed the training set. The node uses it until a valid CameraInfo arrives."""
    view: Camera
    """The ideal pinhole that the network looks through."""
    rig: Rig
    trained_on: list[Span]
    training: dict[str, Any]
    """The settings of train_posenet, and what it measured."""
    uncertainty: Uncertainty = Uncertainty()
    raw_uncertainty: Uncertainty | None = None
    """That of a PoseNet's own answer, where the map checks and sharpens it."""
    filter_noise: FilterNoise = FilterNoise()
    noise_features_version: Literal[1] = 1
    """Which inputs the learned noise model takes. fusion/learned_noise.py defines each version."""
    noise_model_origin: tuple[float, float, float] = (0, 0, 0)
    """Where the origin was as the learned noise model was trained, in today's valve frame."""
    network_from_valve: Transform = Transform()
    """The valve frame in the one whose pose a PoseNet has learned."""
    move: Move | None = None
    config: ModelConfig = ModelConfig()

    @property
    def family(self) -> Family:
        return FAMILIES[self.architecture]

    @property
    def noise_model_holds(self) -> bool:
        """Its inputs hold the origin's range and variances, which a turn leaves as they are."""
        return math.hypot(*self.noise_model_origin) <= self.config.max_noise_model_shift_m

    def require_current_labels(self, labelled_with: Iterable[Rig]) -> None:
        """Training on labels from before a move would undo it."""
        if self.move and any(map(self.move.outdates, labelled_with)):
            raise DataError(
                "A set was labelled before mark_panel moved this model's origin, so its labels are "
                'in the old valve frame. Label it again, with the template_from_valve or the '
                "survey of the rig in the model's model.json."
            )

    def needs(self) -> set[str]:
        """A PoseNet of version 1 has no map."""
        return {VISION} if self.family.regresses_pose else {VISION, MAP}

    def saw(self, stamp_ns: Array, frame: Callable[[int], Frame], recording: Array) -> Array:
        """Tell which frames of a set the vision network or the map was made from.

        `recording` tells each frame's recording, since every video's stamps begin at 0.
        """
        seen = np.zeros(len(stamp_ns), bool)
        order = stamp_ns.argsort(kind='stable')
        rising = stamp_ns[order]
        for span in self.trained_on:
            start, second, stop = rising.searchsorted(
                [span.first_ns, span.first_ns + 1, span.last_ns + 1]
            )
            firsts = [n for n in order[start:second] if frame(n).checksum() == span.first_checksum]
            during = order[start:stop]
            seen[during[np.isin(recording[during], recording[firsts])]] = True
        return seen


MODEL_FILES = (ModelCard.FILE, *ModelCard.READ)


class Model(ModelFolder[ModelCard]):
    CARD = ModelCard

    def raw(self) -> Model:
        """Return a PoseNet without its map, which answers as the thesis's does."""
        uncertainty = self.card.raw_uncertainty or self.card.uncertainty
        card = self.card.model_copy(update={'uncertainty': uncertainty, 'raw_uncertainty': None})
        return Model(card, {name: content for name, content in self.files.items() if name != MAP})

    def read_map(self) -> ValveMap:
        return ValveMap.unpack(self.files[MAP])
