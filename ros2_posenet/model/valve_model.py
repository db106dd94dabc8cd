"""The model folder. docs/formats.md describes it."""

from collections.abc import Callable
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
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.migrations import only_adds_keys
from ros2_posenet.util.settings import Settings

VISION = 'vision.onnx'
VISION_INT8 = 'vision_int8.onnx'
WEIGHTS = 'weights.safetensors'
MAP = 'map.npz'
LEARNED_NOISE = 'fusion.onnx'
DEMO_MODEL = Path(__file__).parents[1] / 'demo_model'


class Span(Settings):
    """A stretch of one recording, by the images' own stamps, both ends included."""

    first_ns: int
    last_ns: int
    first_checksum: int
    """Of the first frame's bytes, since two recordings may have the same stamps."""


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
    config: ModelConfig = ModelConfig()

    @property
    def family(self) -> Family:
        return FAMILIES[self.architecture]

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
