"""Labels one recording: as one segment, or as several if the camera moved on its mount."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ros2_posenet.config.labelling import LabellingConfig
from ros2_posenet.data.labelled_set import Reason, Segment, SetWriter
from ros2_posenet.data.qtm import is_qtm
from ros2_posenet.data.recording import Recording
from ros2_posenet.labelling.camera_calibration import CalibrationInterval, CameraCalibrator
from ros2_posenet.labelling.camera_model import CameraModel, guess_camera
from ros2_posenet.labelling.camera_path import CameraPath
from ros2_posenet.labelling.findings import Finding
from ros2_posenet.labelling.frame_index import copy_frames
from ros2_posenet.labelling.image_times import image_timeline
from ros2_posenet.labelling.imu_calibration import IMU_DELAY, calibrate_imu
from ros2_posenet.labelling.inertial.calibrate import read_log
from ros2_posenet.labelling.lag_search import LagSearch
from ros2_posenet.labelling.motion_capture import MotionCapture, read_motion_capture
from ros2_posenet.labelling.pairs import FramePairs, GreyFrames, track_pairs
from ros2_posenet.labelling.segments import (
    LabelledSegment,
    at_capture_time,
    read_imu_samples,
    with_image_faults,
)
from ros2_posenet.labelling.settings import LabelSettings
from ros2_posenet.self_calibration.motion_alignment import align_log
from ros2_posenet.sensors.images import to_grey
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import BagError
from ros2_posenet.util.stamps import seconds_to_ns

_EPOCH_NS = 10**17  # Stamps past 1973 are dates; smaller ones count from some start.


@dataclass(frozen=True, eq=False)
class _Calibration:
    """What the steps have established so far. Each takes one, and returns another."""

    rig: Rig
    mocap: MotionCapture
    notes: tuple[str, ...]
    own_clock: bool = False  # The poses are from a file that was aligned by motion.
    imu_findings: tuple[Finding, ...] = ()
    intervals: tuple[CalibrationInterval, ...] = ()

    def noting(self, *notes: str) -> _Calibration:
        return replace(self, notes=(*self.notes, *notes))


class RecordingLabeller:
    """Reads a recording into the set. Its attributes are what was read, and never change."""

    def __init__(
        self,
        recording: Recording,
        rig: Rig,
        writer: SetWriter,
        settings: LabelSettings,
        config: LabellingConfig,
    ) -> None:
        self._recording = recording
        self._given_rig = rig
        self._writer = writer
        self._config = config
        self._log = read_log(rig)
        self._index = copy_frames(recording, rig, writer)
        self._given_camera = self._index.camera or guess_camera(
            *self._index.size, recording.pixel_aspect
        )
        self._camera_clock = image_timeline(recording, config.clocks)
        self._given_mocap = read_motion_capture(recording, rig, self._camera_clock, config)
        self._images = self._camera_clock.moved_to(self._given_mocap.lag_ns, config.clocks)
        # Calibration tracks corners from frame to frame, which stills and meshes do not allow.
        self._trackable = not (self._given_mocap.vehicle.stills or rig.rendered_from)
        self._calibrates = settings.calibrate and self._trackable
        self._nearest = settings.match == 'nearest'

    def label(self) -> list[LabelledSegment]:
        calibration = self._align_pose_file(self._as_given())
        imu, imu_notes = self._read_imu(calibration.mocap)
        calibration = self._calibrate_imu(calibration.noting(*imu_notes), imu)
        calibration = self._calibrate_camera(calibration)
        imu = at_capture_time(imu, calibration.rig)
        return [
            self._label_segment(calibration, interval, frames, imu)
            for interval, frames in self._frames_of(calibration.intervals)
        ]

    def _as_given(self) -> _Calibration:
        rig = self._given_rig
        mocap = self._given_mocap
        notes = [*mocap.problems, *self._images.notes(self._recording.source)]
        if mocap.vehicle.stills:
            notes.append('these are stills; their poses and the rig file are taken as given')
        return _Calibration(rig, mocap, tuple(notes))

    @cached_property
    def _frames(self) -> GreyFrames:
        usable = np.flatnonzero(
            ~(self._index.corrupt | self._index.repeated | self._images.doubtful)
        )
        time_ns, first_of_each = np.unique(self._images.time_ns[usable], return_index=True)
        return GreyFrames(self._read_grey, usable[first_of_each], time_ns)

    def _read_grey(self, frame: int) -> Array:
        return to_grey(self._writer.picture(self._index.start + frame, self._given_camera))

    @cached_property
    def _pairs(self) -> FramePairs:
        return track_pairs(self._frames, self._config.calibration.pairs)

    def _align_pose_file(self, calibration: _Calibration) -> _Calibration:
        """Put a file's poses on the images' clock, which it may not share."""
        rig = calibration.rig
        assert rig.mocap
        path = rig.mocap.vehicle.file
        if not (path and self._trackable):
            return calibration
        lag_ns = LagSearch(
            self._pairs,
            self._given_camera.working(),
            calibration.mocap.vehicle,
            rig.vehicle_from_camera.pose,
            self._config.calibration.lag_search,
        ).anywhere()
        small_lag = lag_ns is None or abs(lag_ns) < self._config.clocks.other_clock_s * 1e9
        if small_lag and self._same_epoch(path, calibration.mocap):
            return calibration
        if lag_ns is None:
            raise BagError(
                f'{path} has a clock of its own, and its motion matches no one time in '
                f'{self._recording.name}. Check that they are of the same run, with 10 s or more '
                'of varied motion in view of texture, and check vehicle_from_camera.'
            )
        mocap = calibration.mocap.with_file_shifted(lag_ns - seconds_to_ns(rig.camera.delay_s))
        aligned = replace(calibration, mocap=mocap, own_clock=True)
        return aligned.noting(f'{path} has a clock of its own; it is aligned by motion')

    def _same_epoch(self, path: Path, mocap: MotionCapture) -> bool:
        """Tell whether a file's stamps could be of the images' clock. QTM counts from its start."""
        time_ns = self._images.time_ns
        first_ns, last_ns = mocap.vehicle.stamp_ns[[0, -1]]
        overlaps = first_ns < time_ns.max() and last_ns > time_ns.min()
        return bool(overlaps and (first_ns > _EPOCH_NS or not is_qtm(path)))

    def _read_imu(self, mocap: MotionCapture) -> tuple[ImuSamples, list[str]]:
        rig = self._given_rig
        if rig.imu and self._log:
            track = mocap.vehicle.smoothed
            camera = replace(track, poses=track.poses @ rig.vehicle_from_camera.pose)
            config = self._config.inertial.alignment
            found = align_log(camera, self._log, rig, self._recording.name, config)
            stamp_ns = found.imu.stamp_ns + seconds_to_ns(rig.imu.delay_s)
            return replace(found.imu, stamp_ns=stamp_ns), found.notes
        mocap_lag_ns = self._given_mocap.lag_ns
        lag_ns = self._images.lag_ns if mocap_lag_ns is None else mocap_lag_ns
        return read_imu_samples(
            self._recording, self._given_rig, self._camera_clock, lag_ns, self._config.clocks
        )

    def _calibrate_imu(self, calibration: _Calibration, imu: ImuSamples) -> _Calibration:
        given = calibration.rig.imu
        if not (given and len(imu) > 1 and self._calibrates):
            return calibration
        mocap = calibration.mocap
        result = calibrate_imu(calibration.rig, imu, mocap.vehicle, self._config.calibration.imu)
        if result.problem:
            calibration = calibration.noting(f'{given.topic or given.file}: {result.problem}')
        if not calibration.own_clock:
            return replace(calibration, rig=result.rig, imu_findings=tuple(result.findings))
        # The IMU then best knows the true time. It keeps its delay, and the file follows it.
        assert result.rig.imu
        return replace(
            calibration,
            rig=result.rig.model_copy(update={'imu': given}),
            mocap=mocap.with_file_shifted(seconds_to_ns(result.rig.imu.delay_s - given.delay_s)),
            imu_findings=tuple(each for each in result.findings if each.name != IMU_DELAY.name),
        )

    def _calibrate_camera(self, calibration: _Calibration) -> _Calibration:
        rig = calibration.rig
        start_ns = int(self._images.time_ns.min())
        end_ns = int(self._images.time_ns.max())
        camera = self._given_camera
        intervals = [CalibrationInterval(start_ns, end_ns, rig, camera, findings=[], mapped=False)]
        if self._calibrates or calibration.own_clock:
            model = CameraModel(
                rig,
                rig.vehicle_from_camera.pose,
                camera,
                lens_is_guess=self._index.camera is None,
                fit_mount=self._calibrates,
            )
            path = CameraPath(model, calibration.mocap)
            calibrator = CameraCalibrator(path, self._frames, self._pairs, self._config.calibration)
            intervals = calibrator.calibrate(start_ns, end_ns)
        notes = self._judge(intervals)
        return replace(calibration, intervals=tuple(intervals)).noting(*notes)

    def _judge(self, intervals: list[CalibrationInterval]) -> list[str]:
        """Refuse a calibration that leaves the lens in doubt. Return notes on any other."""
        name = self._recording.name
        mapped = any(interval.mapped for interval in intervals)
        if self._index.camera is None and not mapped:
            too_little = 'it shows too little motion or texture'
            raise BagError(
                f'{name} has no camera calibration, and none can be estimated: '
                f'{too_little if self._calibrates else "calibration is off"}. '
                'Set camera.calibration or camera.info_topic in the rig file.'
            )
        notes: list[str] = []
        for interval in intervals:
            gets_labels = interval.mapped or len(intervals) == 1
            if interval.lens and gets_labels:
                interval.lens.require_settled(name)
                notes += [note for note in interval.lens.notes if note not in notes]
        if self._calibrates and not mapped:
            notes.append('too little parallax or texture for a map; the mount is unconfirmed')
        if len(intervals) > 1:
            notes.append('the camera moved on its mount; each segment is calibrated by itself')
        return notes

    def _frames_of(
        self, intervals: tuple[CalibrationInterval, ...]
    ) -> Iterator[tuple[CalibrationInterval, slice]]:
        """Yield each interval that has frames, with those up to the start of the next."""
        time_ns = np.maximum.accumulate(self._images.time_ns)
        splits = np.searchsorted(time_ns, [each.start_ns for each in intervals[1:]]).tolist()
        starts = [0, *splits]
        stops = [*splits, len(time_ns)]
        for interval, start, stop in zip(intervals, starts, stops, strict=True):
            if stop > start:
                yield interval, slice(start, stop)

    def _label_segment(
        self,
        calibration: _Calibration,
        interval: CalibrationInterval,
        frames: slice,
        imu: ImuSamples,
    ) -> LabelledSegment:
        mocap = calibration.mocap
        time_ns = self._images.time_ns[frames]
        capture_ns = time_ns - seconds_to_ns(interval.rig.camera.delay_s)
        poses = mocap.camera_from_valve(interval.rig, capture_ns, self._nearest)
        reason = np.where(poses.valid, Reason.LABELLED, mocap.why_missing(capture_ns))
        if (
            len(calibration.intervals) > 1
        ):  # Without a map of its own, a segment's mount is unknown.
            reason[(time_ns > interval.end_ns) | (not interval.mapped)] = Reason.CAMERA_MOVED
        reason = with_image_faults(reason, self._images, self._index, frames)
        margin_ns = self._config.imu_margin_s * 1e9
        after_start = imu.stamp_ns > capture_ns.min() - margin_ns
        before_end = imu.stamp_ns < capture_ns.max() + margin_ns
        segment = Segment(
            name=self._recording.name,
            start=self._index.start + frames.start,
            stop=self._index.start + frames.stop,
            camera=interval.camera,
            rig=interval.rig,
            label_bias=interval.bias,
            label_noise=mocap.vehicle.noise(self._nearest),
            lens_checked=bool(interval.lens and interval.lens.settled),
        )
        return LabelledSegment(
            segment=segment,
            stamp_ns=self._images.stamp_ns[frames],
            capture_ns=capture_ns,
            camera_from_valve=poses.only(reason == Reason.LABELLED),
            reason=reason,
            imu=imu[after_start & before_end],
            findings=[*interval.findings, *calibration.imu_findings],
            notes=list(calibration.notes),
            given_camera=self._index.camera,
        )
