"""Labels recordings into one set."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import h5py
import numpy as np

from ros2_posenet.core.arrays import Array
from ros2_posenet.core.errors import BagError
from ros2_posenet.core.imu import ImuSamples
from ros2_posenet.core.output import require_free, staged
from ros2_posenet.core.pose import Pose
from ros2_posenet.core.rig import Rig
from ros2_posenet.core.settings import Settings
from ros2_posenet.core.stamps import seconds_to_ns
from ros2_posenet.data.bags import Bag, find_bags, group_overlapping
from ros2_posenet.data.labelled_set import Reason, SetWriter, Take
from ros2_posenet.data.recording import Recording
from ros2_posenet.labelling.clocks import repair
from ros2_posenet.labelling.footage import copy_frames
from ros2_posenet.labelling.sources import read_motion_capture


class LabelSettings(Settings):
    match: Literal['interpolate', 'nearest'] = 'interpolate'
    """How an image gets its pose. nearest is the thesis's rule: the sample within 20 ms."""
    overwrite: bool = False
    """Replace the set if it exists."""


@dataclass(frozen=True, eq=False)
class LabelledTake:
    take: Take
    stamp_ns: Array
    capture_ns: Array
    camera_from_valve: Pose
    reason: Array
    imu: ImuSamples


def label_recordings(
    paths: Sequence[Path], rig: Rig, output: Path, settings: LabelSettings
) -> list[LabelledTake]:
    require_free(output, settings.overwrite)
    with ExitStack() as stack:
        bags = [stack.enter_context(Bag(path)) for path in find_bags(paths)]
        recordings = [Recording(group, rig) for group in group_overlapping(bags)]
        folder = stack.enter_context(staged(output.parent))
        with h5py.File(folder / output.name, 'w', rdcc_nbytes=0) as file:
            writer = SetWriter(file)
            takes = [_label(recording, rig, writer, settings) for recording in recordings]
            columns = {
                name: np.concatenate([getattr(take, name) for take in takes])
                for name in ('stamp_ns', 'capture_ns', 'reason')
            }
            columns['camera_from_valve'] = Pose.stack([t.camera_from_valve for t in takes]).row()
            writer.finish(columns, [(take.take, take.imu) for take in takes])
    return takes


def _label(
    recording: Recording, rig: Rig, writer: SetWriter, settings: LabelSettings
) -> LabelledTake:
    footage = copy_frames(recording, rig, writer)
    if footage.camera is None:
        raise BagError(f'{recording.name} has no calibration. Set camera.calibration.')
    mocap = read_motion_capture(recording, rig)
    images = repair(recording.images.stamp_ns, recording.images.received_ns, mocap.lag_ns)
    capture_ns = images.time_ns - seconds_to_ns(rig.camera.delay_s)
    poses = mocap.camera_from_valve(rig, capture_ns, settings.match == 'nearest')
    reason = np.where(poses.valid, Reason.LABELLED, mocap.why_missing(capture_ns))
    reason = np.where(footage.corrupt, Reason.CORRUPT_IMAGE, reason).astype(np.uint8)
    imu = ImuSamples.empty()
    if rig.imu:
        time_ns = repair(recording.imu.stamp_ns, recording.imu.received_ns, mocap.lag_ns).time_ns
        imu = ImuSamples(time_ns, *np.hsplit(recording.imu.values, 2))
        imu = replace(imu, stamp_ns=time_ns - seconds_to_ns(rig.imu.delay_s))
    take = Take(
        name=recording.name, start=footage.start, stop=len(writer), camera=footage.camera, rig=rig
    )
    return LabelledTake(take, images.stamp_ns, capture_ns, poses.only(reason == 0), reason, imu)
