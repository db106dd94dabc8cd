"""The ego-motion model's folder, and how its networks are run. docs/formats.md describes it."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ros2_posenet.egomotion.clips import Clip
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.model.folder import Card, ModelFolder
from ros2_posenet.model.runtime import Network
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.migrations import only_adds_keys
from ros2_posenet.util.progress import progress
from ros2_posenet.util.threads import thread_map

SYSTEMS = ('sfmlearner', 'geonet')
FUSED = 'fused'  # The ensemble's name in files and reports.
WINDOW = 64  # Steps that the ensemble takes at once.


class EgomotionCard(Card):
    FILE = 'odometry.json'
    WRITER = 'train_odometry'
    READ = tuple(f'{name}.onnx' for name in (*SYSTEMS, FUSED))
    MIGRATIONS = (only_adds_keys,)
    view: Camera
    training: dict[str, Any]

    def needs(self) -> set[str]:
        return {f'{name}.onnx' for name in SYSTEMS}


EGOMOTION_FILES = (
    EgomotionCard.FILE,
    *(f'{name}{part}.onnx' for name in SYSTEMS for part in ('', '_scene')),
    f'{FUSED}.onnx',
)


class EgomotionModel(ModelFolder[EgomotionCard]):
    CARD = EgomotionCard

    def steps(self, clip: Clip) -> dict[str, Array]:
        """Return each method's (frames - 1, 6) motions from one frame to the next, as deltas."""
        networks = [Network(self.files[f'{name}.onnx']).run for name in SYSTEMS]
        picture = lru_cache(64)(clip.picture)

        def motions(centre: int) -> list[Array]:
            numbers = np.arange(centre - 2, centre + 3).clip(0, len(clip) - 1).tolist()
            snippet = np.stack([picture(number) for number in numbers])[None]
            return [network(snippet)[0][0] for network in networks]

        results = thread_map(motions, range(len(clip)))
        found = np.array(list(progress(results, 'Ego-motion', len(clip))))
        steps = {name: _between(found[:, n].astype(float)) for n, name in enumerate(SYSTEMS)}
        if graph := self.files.get(f'{FUSED}.onnx'):
            steps[FUSED] = run_ensemble(Network(graph).run, [steps[name] for name in SYSTEMS])
        return steps


def _between(motions: Array) -> Array:
    """Average what the snippets on both sides say of each step. Motions are source_from_centre."""
    back = _pose(motions[1:, 1])
    ahead = _pose(motions[:-1, 2])
    return (back.minus(Pose.identity()) + ahead.inverse().minus(Pose.identity())) / 2


def _pose(rows: Array) -> Pose:
    return Pose(Rotation.from_euler('xyz', rows[:, 3:]).as_matrix(), rows[:, :3])


def run_ensemble(network: Callable[[Array], list[Array]], steps: Sequence[Array]) -> Array:
    """Run over windows that overlap by half, so that every step but the first few has a past."""
    inputs = np.concatenate(steps, 1).astype(np.float32)
    half = WINDOW // 2
    padded = np.pad(inputs, ((0, WINDOW), (0, 0)))
    combined = np.empty((len(inputs) + WINDOW, 6))
    for start in reversed(range(0, len(inputs), half)):
        known = half if start else 0
        window = network(padded[None, start : start + WINDOW])[0][0]
        combined[start + known : start + WINDOW] = window[known:]
    return combined[: len(inputs)]


def chain(steps: Array) -> Pose:
    """Return first_from_camera for each frame."""
    poses = [Pose.identity()]
    motions = Pose.identity().plus(steps)
    for number in range(len(steps)):
        poses.append(poses[-1] @ motions[number])
    return Pose.stack(poses)


def steps_of(world_from_camera: Pose) -> Array:
    """Undo `chain`."""
    return (world_from_camera[:-1].inverse() @ world_from_camera[1:]).minus(Pose.identity())
