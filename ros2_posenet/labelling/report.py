"""What labelling did, for the terminal and as a page beside the set."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ros2_posenet.data.labelled_set import LabelledSet, Reason
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.labelling.scene_report import add_scene
from ros2_posenet.labelling.segments import LabelledSegment
from ros2_posenet.labelling.surveyed import PlacedScene
from ros2_posenet.labelling.viewpoints import Viewpoints
from ros2_posenet.reporting.drawing import overlay
from ros2_posenet.reporting.page import Report, new_figure
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sensors.transform import euler_deg
from ros2_posenet.util.arrays import Array, evenly_spaced

_PICTURES = 6  # Of each segment, or half as many where there are many.
_MANY_SEGMENTS = 4
_MAX_DOTS = 5000
_MAX_TICKS = 2000


def count_reasons(segments: Sequence[LabelledSegment]) -> dict[str, int]:
    counts = np.bincount(np.concatenate([segment.reason for segment in segments]))
    return {Reason(number).text: int(count) for number, count in enumerate(counts) if count}


def _numbers(values: Iterable[float], digits: int = 2) -> str:
    return ', '.join(f'{round(value, digits) + 0.0:.{digits}f}' for value in values)


def _short(values: Iterable[float]) -> str:
    return ', '.join(f'{value:.1f}' if abs(value) >= 10 else f'{value:.2g}' for value in values)


def summary(segments: Sequence[LabelledSegment]) -> list[str]:
    """Return the lines that label_bags prints."""
    lines = []
    for each in segments:
        reasons = count_reasons([each])
        kept = reasons.pop(Reason.LABELLED.text, 0)
        rejected = ''.join(f'; {count} {text}' for text, count in reasons.items())
        lines.append(f'{each.segment.name}: {kept} of {len(each.reason)} frames labelled{rejected}')
        lines += [f'  warning: {note}' for note in each.notes]
        lines += [f'  {remark}' for remark in each.remarks]
        for finding in each.findings:
            if finding.change.any():
                change = f'{_short(finding.change)} (+- {_short(finding.sigma)}) {finding.unit}'
                lines.append(f'  {finding.name} corrected by {change}')
    return lines


def _values(rig: Rig, lens: Camera | None) -> dict[str, str]:
    mount = rig.vehicle_from_camera.pose
    values = {
        'camera delay': f'{1e3 * rig.camera.delay_s:.1f}',
        'camera mount rotation': _numbers(euler_deg(mount)),
        'camera mount position': _numbers(1e3 * mount.xyz, 1),
    }
    if rig.imu and rig.vehicle_from_imu:
        values['IMU delay'] = f'{1e3 * rig.imu.delay_s:.1f}'
        values['IMU mount rotation'] = _numbers(euler_deg(rig.vehicle_from_imu.pose))
        values['IMU mount position'] = _numbers(1e3 * rig.vehicle_from_imu.pose.xyz, 1)
    if lens:
        k1, k2, *further = lens.coefficients
        p1, p2, k3 = (0, 0, further[0]) if lens.fisheye else further[:3]
        values['readout time'] = f'{1e3 * lens.readout_s:.1f}'
        values['focal length'] = f'{lens.focal:.1f} px'
        values['image centre'] = f'{_numbers((lens.cx, lens.cy), 1)} px'
        values['radial distortion'] = _numbers((k1, k2), 4)
        values['outer distortion'] = _numbers([k3], 4)
        values['tangential distortion'] = _numbers((p1, p2), 4)
        values['pixel aspect'] = f'{100 * (lens.fy / lens.fx - 1):.2f}'
    return values


def write_report(
    path: Path,
    name: str,
    data: LabelledSet,
    segments: Sequence[LabelledSegment],
    given: Rig,
    placed: PlacedScene | None,
) -> None:
    report = Report(f'Labels of {name}')
    rows = [
        [text, count, f'{count / len(data):.1%}'] for text, count in count_reasons(segments).items()
    ]
    report.table([['Frames', 'count', 'share'], *rows])
    if data.camera_from_valve.valid.any():
        _coverage(report, data, placed.placement.centre if placed else np.zeros(3))
    if placed:
        add_scene(report, placed)
    pictures = _PICTURES if len(segments) < _MANY_SEGMENTS else _PICTURES // 2
    for each in segments:
        segment = each.segment
        report.heading(f'{segment.name}, frames {segment.start} to {segment.stop - 1}')
        for note in each.notes:
            report.warning(note)
        _calibration(report, each, given)
        for remark in each.remarks:
            report.text(remark)
        _gallery(report, data, each, pictures)
    report.write(path)


def _calibration(report: Report, labelled: LabelledSegment, given: Rig) -> None:
    if not labelled.findings:
        report.text('Calibration is off: the rig file is taken as it is.')
        return
    before = _values(given, labelled.given_camera)
    after = _values(labelled.segment.rig, labelled.segment.camera)
    rows = [['Calibration', 'before', 'after', 'uncertainty', 'verdict']]
    for finding in labelled.findings:
        name = finding.name
        title = f'{name} ({finding.unit})'
        sigma = _short(finding.sigma)
        rows.append([title, before.get(name, '-'), after[name], sigma, finding.verdict])
    report.table(rows)
    report.text(
        'Rotations are roll, pitch and yaw. Uncertainties are one sigma, along the '
        "sensor's own axes."
    )


def _gallery(report: Report, data: LabelledSet, labelled: LabelledSegment, count: int) -> None:
    worth_showing = labelled.camera_from_valve.valid
    if worth_showing.any():
        report.text('The axes should sit on the valve: x (red) into the panel, z (blue) down.')
    else:
        worth_showing = labelled.reason == Reason.NO_MOCAP
    frames = labelled.segment.start + np.flatnonzero(worth_showing)
    shown = frames[evenly_spaced(len(frames), count)].tolist()
    report.gallery([(_picture(data, frame), f'Frame {frame}') for frame in shown])


def _picture(data: LabelledSet, frame: int) -> Array:
    camera = data.segment_of(frame).camera
    return overlay(data.picture(frame, camera), camera.working(), data.camera_from_valve[frame])


def _coverage(report: Report, data: LabelledSet, centre: Array) -> None:
    poses = data.camera_from_valve[data.camera_from_valve.valid]
    poses = poses[evenly_spaced(len(poses), _MAX_DOTS)]
    x, y, _ = poses.inverse().xyz.T
    figure, (above, front, fate) = new_figure(1, 3, 3.4)
    above.plot(y, x, '.', markersize=2)
    above.plot(0, 0, 'o', color='tab:orange')
    above.set(title='Camera, from above', xlabel='y (m)', ylabel='x (m)')
    above.set_aspect('equal', 'datalim')
    views = Viewpoints.of(poses, centre)
    dots = front.scatter(views.right_deg, views.above_deg, 3, views.range_m)
    figure.colorbar(dots, label='range (m)')
    front.set(title='Camera, from the valve', xlabel='bearing (deg)', ylabel='height (deg)')
    reasons = np.unique(data.reason)
    for row, reason in enumerate(reasons):
        frames = np.flatnonzero(data.reason == reason)
        frames = frames[evenly_spaced(len(frames), _MAX_TICKS)]
        fate.plot(frames, np.full(len(frames), row), '|')
    fate.set_yticks(range(len(reasons)), [Reason(reason).text for reason in reasons])
    fate.set(title='What became of each frame', xlabel='frame')
    report.heading('Coverage')
    report.text('The model will know the valve from these viewpoints, and near them.')
    report.figure(figure, 'Where the camera was, and which frames were rejected')
