"""The model folder. docs/formats.md describes it."""

import io
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ros2_posenet.fusion.eskf import FilterNoise
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.model.edge_map import EdgeMap
from ros2_posenet.model.folder import Card, read_folder, write_folder
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.model.uncertainty import Uncertainty
from ros2_posenet.sensors.images import Frame
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.settings import Settings

VISION = 'vision.onnx'
FUSION = 'fusion.onnx'
MAP = 'map.npz'
VISION_INT8 = 'vision_int8.onnx'
WEIGHTS = 'weights.safetensors'
OPTIONAL = frozenset({VISION_INT8, WEIGHTS, FUSION})
DEMO_MODEL = Path(__file__).parents[1] / 'demo_model'
Architecture = Literal['landmarks', 'googlenet', 'resnet']


class Span(Settings):
    """A stretch of one recording, by the images' own stamps, both ends included."""

    first_ns: int
    last_ns: int
    first_checksum: int
    """Of the first frame's bytes, since two recordings may have the same stamps."""


class ModelCard(Card):
    FILE = 'model.json'
    WRITER = 'train_posenet'
    SPARE = (WEIGHTS,)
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

    def needs(self) -> set[str]:
        mapped = self.architecture == 'landmarks' or MAP in self.sha256  # No version 1 PoseNet is.
        return {VISION, *[MAP] * mapped} | (OPTIONAL & set(self.sha256))

    def saw(self, stamp_ns: Array, frame: Callable[[int], Frame]) -> Array:
        """Tell which frames of a set the vision network or the map was made from."""
        seen = np.zeros(len(stamp_ns), bool)
        order = stamp_ns.argsort(kind='stable')
        rising = stamp_ns[order]
        for span in self.trained_on:
            start, second, stop = rising.searchsorted(
                [span.first_ns, span.first_ns + 1, span.last_ns + 1]
            )
            if any(frame(n).checksum() == span.first_checksum for n in order[start:second]):
                seen[order[start:stop]] = True
        return seen


MODEL_FILES = (ModelCard.FILE, VISION, MAP, *sorted(OPTIONAL))


@dataclass(frozen=True, eq=False)
class Model:
    card: ModelCard
    files: dict[str, bytes]

    @staticmethod
    def load(folder: Path) -> Model:
        return Model(*read_folder(folder, ModelCard))

    def save(self, folder: Path) -> None:
        write_folder(folder, self.card, self.files)

    def raw(self) -> Model:
        """Return a PoseNet without its map, which answers as the thesis's does."""
        uncertainty = self.card.raw_uncertainty or self.card.uncertainty
        card = self.card.model_copy(update={'uncertainty': uncertainty, 'raw_uncertainty': None})
        return Model(card, {name: content for name, content in self.files.items() if name != MAP})

    def read_map(self) -> tuple[Array, PatchMap | EdgeMap]:
        """Return the landmarks, which span the valve in its frame, and what refines a pose."""
        with np.load(io.BytesIO(self.files[MAP])) as arrays:
            kind = PatchMap if 'patches' in arrays else EdgeMap
            names = ['landmarks', *(field.name for field in fields(kind))]
            landmarks, *parts = (_floats_as(float, arrays[name]) for name in names)
        return landmarks, kind(*parts)


def _floats_as(kind: type, array: Array) -> Array:
    return array.astype(kind) if array.dtype.kind == 'f' else array


def pack_map(landmarks: Array, valve_map: PatchMap | EdgeMap) -> bytes:
    """Single precision holds a point 10 m away to a micrometre."""
    buffer = io.BytesIO()
    arrays = {field.name: getattr(valve_map, field.name) for field in fields(valve_map)}
    single: dict[str, Any] = {name: _floats_as(np.float32, part) for name, part in arrays.items()}
    np.savez_compressed(buffer, landmarks=landmarks, **single)
    return buffer.getvalue()
