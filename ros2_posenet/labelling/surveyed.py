"""Labels recordings that have no motion capture: by structure from motion, placed by a survey."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.config.labelling import LabellingConfig
from ros2_posenet.data.labelled_set import Reason, Segment, SetWriter
from ros2_posenet.data.recording import Recording
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.inertial.calibrate import calibrate_inertial, read_log
from ros2_posenet.labelling.segments import LabelledSegment, with_image_faults
from ros2_posenet.labelling.sequences import CopiedRecording, as_sequence, copy_recordings
from ros2_posenet.labelling.settings import LabelSettings
from ros2_posenet.labelling.sfm.reconstruct import reconstruct
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.labelling.survey.checks import check_survey
from ros2_posenet.labelling.survey.place import place
from ros2_posenet.labelling.survey.placement import Placement
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import BagError
from ros2_posenet.util.stamps import seconds_to_ns


@dataclass(frozen=True, eq=False)
class PlacedScene:
    scene: Scene
    placement: Placement

    @property
    def camera_from_valve(self) -> Pose:
        return self.placement.valve_from_map.of_cameras(self.scene.camera_from_map)

    @property
    def points(self) -> Array:
        """In the valve frame."""
        return self.placement.valve_from_map.of_points(self.scene.points)


def label_by_survey(
    recordings: Sequence[Recording],
    rig: Rig,
    writer: SetWriter,
    settings: LabelSettings,
    config: LabellingConfig,
) -> tuple[list[LabelledSegment], PlacedScene]:
    assert rig.survey
    log = read_log(rig)
    copies = copy_recordings(recordings, rig, writer, config.clocks)
    sequence = replace(as_sequence(copies, writer, rig.survey), fixed_lens=not settings.calibrate)
    if sequence.fixed_lens and sequence.camera is None:
        raise BagError(
            f'{sequence.name} has no camera calibration, and calibration is off. Leave out '
            '--no-calibrate, or set camera.calibration in the rig file.'
        )
    check_survey(rig.survey, len(sequence), sequence.size)
    scene = reconstruct(sequence)
    placed = PlacedScene(scene, place(rig.survey, scene, sequence.grey))
    if scene.camera != sequence.camera:
        source = rig.camera.model_copy(update={'calibration': None, 'intrinsics': scene.camera})
        rig = rig.model_copy(update={'camera': source})
    return [_segment(each, rig, placed, log, settings, config) for each in copies], placed


def _segment(
    copied: CopiedRecording,
    rig: Rig,
    placed: PlacedScene,
    log: ImuSamples | None,
    settings: LabelSettings,
    config: LabellingConfig,
) -> LabelledSegment:
    scene = placed.scene
    images = copied.images
    poses = placed.camera_from_valve[copied.frames]
    reason = np.where(poses.valid, Reason.LABELLED, Reason.NOT_LOCATED)
    reason = with_image_faults(reason, images, copied.index, slice(None))
    poses = poses.only(reason == Reason.LABELLED)
    inertial = calibrate_inertial(
        copied.recording, rig, images, poses, config, log, settings.calibrate
    )
    segment = Segment(
        name=copied.recording.name,
        start=copied.frames.start,
        stop=copied.frames.stop,
        camera=scene.camera,
        rig=inertial.rig,
        lens_checked=scene.lens_checked,
    )
    return LabelledSegment(
        segment=placed.placement.fill(segment, scene),
        stamp_ns=images.stamp_ns,
        capture_ns=images.time_ns - seconds_to_ns(inertial.rig.camera.delay_s),
        camera_from_valve=poses,
        reason=reason,
        imu=inertial.imu,
        findings=[*scene.findings, *inertial.findings],
        notes=[*images.notes(copied.recording.source), *scene.notes, *inertial.notes],
        given_camera=copied.index.camera,
        remarks=inertial.remarks,
    )
