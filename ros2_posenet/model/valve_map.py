"""The map that a pose is measured against, and its file. docs/formats.md describes that."""

import io
import zipfile
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ros2_posenet.model.edge_map import EdgeMap
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.util.arrays import Array, norm

_VERSION_2_MARGIN = 1.2  # Up to that version, the region reached this far beyond the landmarks.


@dataclass(frozen=True, eq=False)
class Region:
    """The ball whose points may vouch for a pose. It need not hold the valve frame's origin.

    What lies outside may change or move. It can sharpen a pose, but never bears one out.
    """

    centre: Array
    radius_m: float

    @staticmethod
    def around(centre: Array, points: Array, margin: float) -> Region:
        """Return the ball that is `margin` times as large as it takes to hold the points."""
        return Region(centre, margin * float(norm(points - centre).max()))

    def distance(self, points: Array) -> Array:
        """Return how far the points are from the centre."""
        return norm(points - self.centre)

    def contains(self, points: Array) -> Array:
        return self.distance(points) <= self.radius_m

    def row(self) -> Array:
        return np.r_[self.centre, self.radius_m]


@dataclass(frozen=True, eq=False)
class ValveMap:
    """All is in the valve frame."""

    landmarks: Array  # (L, 3): the points that the network finds.
    features: PatchMap | EdgeMap  # What checks and sharpens a pose.
    region: Region

    @staticmethod
    def unpack(content: bytes) -> ValveMap:
        with np.load(io.BytesIO(content)) as arrays:
            kind = PatchMap if 'patches' in arrays else EdgeMap
            features = kind(*(_floats_as(float, arrays[field.name]) for field in fields(kind)))
            region = Region(arrays['region'][:3], float(arrays['region'][3]))
            return ValveMap(arrays['landmarks'].astype(float), features, region)

    def pack(self) -> bytes:
        """Features are stored in single precision, which holds 10 m to a micrometre."""
        features: dict[str, Any] = {
            field.name: _floats_as(np.float32, getattr(self.features, field.name))
            for field in fields(self.features)
        }
        buffer = io.BytesIO()
        np.savez_compressed(buffer, landmarks=self.landmarks, region=self.region.row(), **features)
        return buffer.getvalue()


def _floats_as(kind: type, array: Array) -> Array:
    return array.astype(kind) if array.dtype.kind == 'f' else array


def add_region(content: bytes) -> bytes:
    """Return a map of model version 2 with the region that it implied, around the origin."""
    with np.load(io.BytesIO(content)) as arrays:
        region = Region.around(np.zeros(3), arrays['landmarks'], _VERSION_2_MARGIN)
    buffer = io.BytesIO(content)
    with zipfile.ZipFile(buffer, 'a') as archive, archive.open('region.npy', 'w') as member:
        np.save(member, region.row())
    return buffer.getvalue()
