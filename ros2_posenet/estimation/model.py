"""The model folder. docs/formats.md describes it."""

from __future__ import annotations

import hashlib
import io
import json
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, ValidationError

from ros2_posenet.core.arrays import Array
from ros2_posenet.core.camera import Camera
from ros2_posenet.core.errors import ModelError
from ros2_posenet.core.images import Frame
from ros2_posenet.core.rig import Rig
from ros2_posenet.core.settings import Settings, explain
from ros2_posenet.estimation.filter import FilterNoise
from ros2_posenet.estimation.uncertainty import Uncertainty
from ros2_posenet.mapping.edges import EdgeMap
from ros2_posenet.mapping.patches import PatchMap

VERSION = 1
CARD, VISION, FUSION, MAP = 'model.json', 'vision.onnx', 'fusion.onnx', 'map.npz'
DEMO_MODEL = Path(__file__).parents[1] / 'demo_model'
Architecture = Literal['landmarks', 'googlenet', 'resnet']
_REMEDY = 'Copy the whole model folder again, or train it again.'


class Span(Settings):
    """A stretch of one recording, by the images' own stamps, both ends included."""

    first_ns: int
    last_ns: int
    first_checksum: int
    """Of the first frame's bytes, since two recordings may have the same stamps."""


class ModelCard(Settings):
    format_version: int = VERSION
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
    filter_noise: FilterNoise = FilterNoise()
    sha256: dict[str, str] = Field(default_factory=dict)

    def saw(self, stamp_ns: Array, frame: Callable[[int], Frame]) -> Array:
        """Tell which frames of a set the vision network or the map was made from."""
        seen, order = np.zeros(len(stamp_ns), bool), stamp_ns.argsort(kind='stable')
        rising = stamp_ns[order]
        for span in self.trained_on:
            start, second, stop = rising.searchsorted(
                [span.first_ns, span.first_ns + 1, span.last_ns + 1]
            )
            if any(frame(n).checksum() == span.first_checksum for n in order[start:second]):
                seen[order[start:stop]] = True
        return seen


@dataclass(frozen=True, eq=False)
class Model:
    card: ModelCard
    files: dict[str, bytes]

    @staticmethod
    def load(folder: Path) -> Model:
        """Read a model whole, refusing one that is damaged or from a newer release."""
        if not (folder / CARD).is_file():
            raise ModelError(
                f'{folder} is not a model: it has no {CARD}. Give the folder that '
                'train_posenet wrote.'
            )
        try:
            content = json.loads((folder / CARD).read_bytes())
            if content['format_version'] > VERSION:
                raise ModelError(f'{folder} comes from a newer ros2_posenet. Upgrade to use it.')
            card = ModelCard.model_validate(content)
        except (ValueError, KeyError, TypeError) as error:
            cause = explain(error) if isinstance(error, ValidationError) else f'{error}.'
            raise ModelError(f'{folder / CARD} is damaged: {cause} {_REMEDY}') from None
        files = {}
        needed = {VISION, MAP} if card.architecture == 'landmarks' else {VISION}
        for name in sorted(needed | ({FUSION} & set(card.sha256))):
            if not (folder / name).is_file():
                raise ModelError(f'{folder / name} is missing. {_REMEDY}')
            files[name] = (folder / name).read_bytes()
            if hashlib.sha256(files[name]).hexdigest() != card.sha256.get(name):
                raise ModelError(f'{folder / name} is damaged: its checksum is wrong. {_REMEDY}')
        return Model(card, files)

    def save(self, folder: Path) -> None:
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        sums = {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items()}
        card = self.card.model_copy(update={'sha256': sums})
        (folder / CARD).write_text(card.model_dump_json(indent=1, exclude_none=True) + '\n')

    def read_map(self) -> tuple[Array, PatchMap | EdgeMap]:
        """Return the network's landmarks, in the valve frame, and what refines a pose."""
        with np.load(io.BytesIO(self.files[MAP])) as arrays:
            kind = PatchMap if 'patches' in arrays else EdgeMap
            return arrays['landmarks'], kind(*(arrays[field.name] for field in fields(kind)))


def pack_map(landmarks: Array, valve_map: PatchMap | EdgeMap) -> bytes:
    buffer = io.BytesIO()
    arrays = {field.name: getattr(valve_map, field.name) for field in fields(valve_map)}
    np.savez_compressed(buffer, landmarks=landmarks, **arrays)
    return buffer.getvalue()
