"""Labels one recording: one take, or several if the camera was moved."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ros2_posenet.data.labelled_set import Reason, Segment, SetWriter
from ros2_posenet.data.qtm import is_qtm
from ros2_posenet.data.recording import Recording
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.camera_calibration import CalibrationInterval, CameraCalibrator
from ros2_posenet.labelling.camera_model import CameraModel, guess_camera
from ros2_posenet.labelling.clock_search import find_lag
from ros2_posenet.labelling.clocks import Timeline, repair
from ros2_posenet.labelling.findings import Finding
from ros2_posenet.labelling.frame_index import FrameIndex, copy_frames
from ros2_posenet.labelling.imu_calibration import calibrate_imu
from ros2_posenet.labelling.pairs import Pairs, track_pairs
from ros2_posenet.labelling.settings import LabelSettings
from ros2_posenet.labelling.sources import read_motion_capture
from ros2_posenet.sensors.images import to_grey
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import BagError
from ros2_posenet.util.stamps import seconds_to_ns

_EPOCH_NS = 10**17  # Stamps past 1973 are dates; smaller ones count from some start.


@dataclass(frozen=True, eq=False)
class LabelledSegment:
    segment: Segment
    stamp_ns: Array
    capture_ns: Array
    camera_from_valve: Pose
    reason: Array
    imu: ImuSamples
    findings: list[Finding]
    notes: list[str]
    given_camera: Camera | None  # Before calibration.


def _read_imu(
    recording: Recording, rig: Rig, camera: Timeline, lag_ns: int | None, notes: list[str]
) -> ImuSamples:
    stream = recording.imu
    if not rig.imu:
        return ImuSamples.empty()
    if not len(stream):
        raise BagError(
            f'Every sample on {rig.imu.topic} in {recording.name} is NaN or flagged as missing. '
            'Name another topic, or leave imu out of the rig file.'
        )
    timeline = repair(stream.stamp_ns, stream.received_ns, camera).moved_to(lag_ns)
    notes += [f'{rig.imu.topic}: {problem}' for problem in timeline.problems]
    return ImuSamples(timeline.time_ns, *np.hsplit(stream.values, 2))[~timeline.doubtful]


def _mark_unusable(reason: Array, images: Timeline, footage: FrameIndex, frames: slice) -> Array:
    # Two pictures under one stamp cannot both be of that moment.
    reason[np.r_[False, np.diff(images.time_ns[frames]) == 0]] = Reason.BAD_STAMP
    reason[images.doubtful[frames]] = Reason.BAD_STAMP
    reason[footage.repeated[frames]] = Reason.REPEATED_IMAGE
    reason[footage.corrupt[frames]] = Reason.CORRUPT_IMAGE
    return reason.astype(np.uint8)


def copy_unlabelled(recording: Recording, rig: Rig, writer: SetWriter) -> LabelledSegment:
    """Keep a recording without motion capture, with its clocks mended."""
    footage = copy_frames(recording, rig, writer)
    if footage.camera is None:
        raise BagError(
            f'{recording.name} has no camera calibration, and without mocap none can be estimated. '
            'Set camera.calibration or camera.info_topic in the rig file.'
        )
    images = repair(recording.images.stamp_ns, recording.images.received_ns)
    notes = ['the rig file has no mocap, so no frame gets a pose']
    notes += [f'{rig.camera.topic}: {problem}' for problem in images.problems]
    imu = _read_imu(recording, rig, images, images.lag_ns, notes)
    count = len(images.time_ns)
    return LabelledSegment(
        Segment(
            name=recording.name,
            start=footage.start,
            stop=len(writer),
            camera=footage.camera,
            rig=rig,
        ),
        images.stamp_ns,
        images.time_ns - seconds_to_ns(rig.camera.delay_s),
        Pose.from_row(np.full((count, 7), np.nan)),
        _mark_unusable(np.full(count, Reason.NO_MOCAP), images, footage, slice(None)),
        replace(imu, stamp_ns=imu.stamp_ns - seconds_to_ns(rig.imu.delay_s if rig.imu else 0)),
        [],
        notes,
        footage.camera,
    )


class RecordingLabeller:
    def __init__(
        self, recording: Recording, rig: Rig, writer: SetWriter, settings: LabelSettings
    ) -> None:
        self._recording = recording
        self._rig = rig
        self._writer = writer
        self._settings = settings
        self._footage = footage = copy_frames(recording, rig, writer)
        self._camera = footage.camera or guess_camera(*footage.size)
        images = repair(recording.images.stamp_ns, recording.images.received_ns)
        self._mocap = read_motion_capture(recording, rig, images)
        # Calibration follows corners from frame to frame, which these do not allow.
        self._unconnected = self._mocap.vehicle.stills or bool(rig.rendered_from)
        if self._unconnected:
            self._settings = settings.model_copy(update={'calibrate': False})
        self._images = images.moved_to(self._mocap.lag_ns)
        self._camera_clock = images
        self._notes = self._mocap.problems + [
            f'{rig.camera.topic}: {p}' for p in self._images.problems
        ]
        readable = np.flatnonzero(~(footage.corrupt | footage.repeated | images.doubtful))
        self._frames = readable[np.unique(self._images.time_ns[readable], return_index=True)[1]]
        self._own_clock = False
        if self._mocap.vehicle.stills:
            self._notes.append('these are stills; their poses and the rig file are taken as given')

    def label(self) -> list[LabelledSegment]:
        assert self._rig.mocap
        if self._rig.mocap.vehicle.file and not self._unconnected:
            self._align_file(self._rig.mocap.vehicle.file)
        lag_ns = self._images.lag_ns if self._mocap.lag_ns is None else self._mocap.lag_ns
        imu = _read_imu(self._recording, self._rig, self._camera_clock, lag_ns, self._notes)
        findings = []
        if self._rig.imu and len(imu) > 1 and self._settings.calibrate:
            findings = self._calibrate_imu(imu)
        pieces = self._pieces()
        time_ns = np.maximum.accumulate(self._images.time_ns)
        edges = [
            0,
            *np.searchsorted(time_ns, [p.start_ns for p in pieces[1:]]).tolist(),
            len(time_ns),
        ]
        if self._rig.imu:
            imu = replace(imu, stamp_ns=imu.stamp_ns - seconds_to_ns(self._rig.imu.delay_s))
        return [
            self._take(piece, slice(start, stop), imu, findings, moved=len(pieces) > 1)
            for piece, start, stop in zip(pieces, edges, edges[1:], strict=False)
            if stop > start
        ]

    def _grey(self, frame: int) -> Array:
        return to_grey(self._writer.picture(self._footage.start + frame, self._camera))

    @cached_property
    def _pairs(self) -> Pairs:
        return track_pairs(self._grey, self._frames, self._images.time_ns[self._frames])

    def _align_file(self, path: Path) -> None:
        """Put a file's poses on the images' clock, which it may not share."""
        time_ns = self._images.time_ns
        first_ns, last_ns = self._mocap.vehicle.stamp_ns[[0, -1]]
        overlap = first_ns < time_ns.max() and last_ns > time_ns.min()
        camera = self._camera.working()
        lag_ns = find_lag(
            self._pairs, camera, self._mocap.vehicle, self._rig.vehicle_from_camera.pose
        )
        same_epoch = overlap and (first_ns > _EPOCH_NS or not is_qtm(path))
        if same_epoch and (lag_ns is None or abs(lag_ns) < 1e9):
            return
        if lag_ns is None:
            raise BagError(
                f'{path} has a clock of its own, and its motion matches no one time in '
                f'{self._recording.name}. Check that they are of the same run, with 10 s or more '
                'of varied motion in view of texture, and check vehicle_from_camera.'
            )
        self._own_clock = True
        self._shift_mocap(lag_ns - seconds_to_ns(self._rig.camera.delay_s))
        self._notes.append(f'{path} has a clock of its own; it is aligned by motion')

    def _shift_mocap(self, by_ns: int) -> None:
        template = self._rig.mocap and self._rig.mocap.template
        self._mocap = self._mocap.shifted(by_ns, template_too=bool(template and template.file))

    def _calibrate_imu(self, imu: ImuSamples) -> list[Finding]:
        given = self._rig.imu
        rig, findings, problem = calibrate_imu(self._rig, imu, self._mocap.vehicle)
        assert given
        assert rig.imu
        self._notes += [f'{given.topic}: {problem}'] if problem else []
        if self._own_clock:  # Then the IMU best knows the true time, and the file follows it.
            self._shift_mocap(seconds_to_ns(rig.imu.delay_s - given.delay_s))
            rig = rig.model_copy(update={'imu': given})
            findings = findings[1:]
        self._rig = rig
        return findings

    def _pieces(self) -> list[CalibrationInterval]:
        rig = self._rig
        time_ns = self._images.time_ns
        span = int(time_ns.min()), int(time_ns.max())
        pieces = [CalibrationInterval(*span, rig, self._camera, [], mapped=False)]
        unknown_lens = self._footage.camera is None
        if self._settings.calibrate or self._own_clock:
            model = CameraModel(
                rig,
                rig.vehicle_from_camera.pose,
                self._camera,
                unknown_lens,
                self._settings.calibrate,
            )
            frames = self._frames
            calibrator = CameraCalibrator(
                model, self._mocap, self._pairs, self._grey, frames, time_ns[frames]
            )
            pieces = calibrator.calibrate(*span)
        if unknown_lens and not any(piece.mapped for piece in pieces):
            why = (
                'it shows too little motion or texture'
                if self._settings.calibrate
                else 'calibration is off'
            )
            raise BagError(
                f'{self._recording.name} has no camera calibration, and none can be estimated: '
                f'{why}. Set camera.calibration or camera.info_topic in the rig file.'
            )
        for piece in pieces:
            if piece.lens and (piece.mapped or len(pieces) == 1):  # Other parts get no labels.
                piece.lens.require_settled(self._recording.name)
                self._notes += [note for note in piece.lens.notes if note not in self._notes]
        if self._settings.calibrate and not any(piece.mapped for piece in pieces):
            self._notes.append('too little parallax or texture for a map; the mount is unconfirmed')
        if len(pieces) > 1:
            self._notes.append('the camera moved on its mount; each part is calibrated by itself')
        return pieces

    def _take(
        self,
        piece: CalibrationInterval,
        frames: slice,
        imu: ImuSamples,
        findings: list[Finding],
        moved: bool,
    ) -> LabelledSegment:
        time_ns = self._images.time_ns[frames]
        start = self._footage.start
        capture_ns = time_ns - seconds_to_ns(piece.rig.camera.delay_s)
        nearest = self._settings.match == 'nearest'
        poses = self._mocap.camera_from_valve(piece.rig, capture_ns, nearest)
        reason = np.where(poses.valid, Reason.LABELLED, self._mocap.why_missing(capture_ns))
        if moved:  # Without a map of its own, a part's mount is unknown.
            reason[(time_ns > piece.end_ns) | (not piece.mapped)] = Reason.CAMERA_MOVED
        reason = _mark_unusable(reason, self._images, self._footage, frames)
        during = (imu.stamp_ns > capture_ns.min() - 2e9) & (imu.stamp_ns < capture_ns.max() + 2e9)
        segment = Segment(
            name=self._recording.name,
            start=start + frames.start,
            stop=start + frames.stop,
            camera=piece.camera,
            rig=piece.rig,
            label_bias=piece.bias,
            label_noise=self._mocap.vehicle.noise(nearest),
            lens_checked=bool(piece.lens and piece.lens.settled),
        )
        return LabelledSegment(
            segment,
            self._images.stamp_ns[frames],
            capture_ns,
            poses.only(reason == Reason.LABELLED),
            reason,
            imu[during],
            piece.findings + findings,
            self._notes,
            self._footage.camera,
        )
