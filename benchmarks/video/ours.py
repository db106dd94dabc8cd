"""Our commands on a recording, as a user would run them."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from benchmarks import store
from benchmarks.cache import cached, source
from benchmarks.common import WORK, Cost, command
from benchmarks.video.footage import Footage
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.localization.limits import Limits
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.threads import core_count

_COST = TypeAdapter(Cost)


@dataclass(frozen=True, eq=False)
class Labels:
    folder: Path  # Holds set.h5 and its report.
    poses: Pose  # For each frame of the recording.
    cost: Cost


@dataclass(frozen=True, eq=False)
class Estimates:
    poses: Pose
    within_default_limits: Array


def _makers() -> list[Path]:
    return [*store.makers(), *source('benchmarks/video/ours.py')]


def _options(limits: Limits) -> tuple[object, ...]:
    return '--max-error-m', limits.max_error_m, '--max-error-deg', limits.max_error_deg


def label(footage: Footage, calibrated: bool) -> Labels:
    rig = footage.rig(calibrated)

    def make(folder: Path) -> None:
        cost = command('label_bags', footage.media, '--rig', rig, '-o', folder / 'set.h5')
        (folder / 'cost.json').write_bytes(_COST.dump_json(cost))

    path = WORK / 'video' / 'sets' / footage.folder.name
    folder = cached(path, (rig, core_count()), _makers(), make)
    data = LabelledSet(folder / 'set.h5')
    poses = footage.for_each_frame(Trajectory(data.stamp_ns, data.camera_from_valve))
    return Labels(folder, poses, _COST.validate_json((folder / 'cost.json').read_bytes()))


def estimate(labels: Labels, minutes: float, footage: Footage, limits: Limits) -> Estimates:
    """Train on the labels, and run the model over other footage, with no calibration."""
    options = '--minutes', float(minutes), *_options(limits)
    model = store.trained('video', 'train_posenet', [labels.folder / 'set.h5'], *options)
    rate = ('--rig', footage.rig()) if footage.media.is_dir() else ()

    def make(folder: Path) -> None:
        files = footage.media, '--model', model, *rate, '-o', folder
        command('estimate_bag', *files, '--no-video', *_options(limits))

    folder = cached(WORK / 'video' / 'poses' / 'ours', (model, footage.folder), _makers(), make)
    with (folder / 'poses.csv').open(newline='') as file:
        rows = list(csv.DictReader(file))
    metres, degrees = (
        np.array([row[column] or 'inf' for row in rows], float)
        for column in ('expected_m', 'expected_deg')
    )
    within = (metres < Limits().max_error_m) & (degrees < Limits().max_error_deg)
    return Estimates(footage.read_poses(folder / 'fused.tum'), within)
