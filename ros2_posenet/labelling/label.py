"""Labels recordings into one set, with its report and its calibrated rig file."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from ros2_posenet.config.labelling import DEFAULT_LABELLING, LabellingConfig
from ros2_posenet.data.labelled_set import LabelledSet, Segment, SetWriter, create_set
from ros2_posenet.data.mesh import load_mesh
from ros2_posenet.data.recording import Recording
from ros2_posenet.data.sources import input_files, open_recordings
from ros2_posenet.data.video_index import VIDEO_SUFFIXES
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.labeller import RecordingLabeller
from ros2_posenet.labelling.report import count_reasons, write_report
from ros2_posenet.labelling.scene_report import scene_lines
from ros2_posenet.labelling.segments import LabelledSegment
from ros2_posenet.labelling.settings import LabelSettings
from ros2_posenet.labelling.surveyed import label_by_survey
from ros2_posenet.labelling.unlabelled import copy_unlabelled
from ros2_posenet.sensors.rig import Rig, save_rig
from ros2_posenet.util.errors import BagError, ConfigError
from ros2_posenet.util.output import Output

log = logging.getLogger('ros2_posenet')
MAX_FRAMES = 2_000_000
_NOT_SETS = ('.bag', '.db3', '.mcap', '.yaml', '.html', *VIDEO_SUFFIXES)


def _stem(output: Path) -> str:
    """Return what a set's side files are named after. dive.1 and dive.2 keep their numbers."""
    return output.stem if output.suffix in ('.h5', '.hdf5') else output.name


def sidecars(output: Path) -> tuple[Path, Path]:
    """Return the paths of a set's report and calibrated rig file."""
    stem = _stem(output)
    return output.with_name(f'{stem}.report.html'), output.with_name(f'{stem}.rig.yaml')


def label_recordings(
    paths: Sequence[Path],
    rig: Rig,
    output: Path,
    settings: LabelSettings,
    rig_source: Path | None = None,
    config: LabellingConfig = DEFAULT_LABELLING,
) -> list[LabelledSegment]:
    """`rig_source` is the file that the rig was read from, which must not be replaced."""
    if output.is_dir() or output.suffix.lower() in _NOT_SETS:
        raise ConfigError(f'{output} cannot be the set. Name a new file, such as set.h5.')
    report, rig_file = sidecars(output)
    target = Output(
        writer=f'label_bags -o {output.name}',
        folder=output.parent,
        results=(report.name, rig_file.name),
        costly=(output.name,),
        inputs=(rig_source, *rig.files, *input_files(paths)),
        overwrite=settings.overwrite,
        key=_stem(output),
    )
    with target.write() as folder, ExitStack() as stack:
        recordings = open_recordings(paths, rig, stack)
        rig = recordings[0].rig
        frames = sum(recording.frame_count for recording in recordings)
        if frames > MAX_FRAMES:
            raise BagError(f'{frames} frames are over the {MAX_FRAMES} of one set. Make several.')
        partial = folder / 'unfinished'
        with create_set(partial) as writer:
            placed = None
            if rig.survey:
                segments, placed = label_by_survey(recordings, rig, writer, settings, config)
            else:
                segments = _label_each(recordings, rig, writer, settings, config)
            _finish_set(writer, segments, rig)
        with closing(LabelledSet(partial)) as data:
            write_report(folder / report.name, output.name, data, segments, rig, placed)
        best = max(segments, key=lambda each: each.camera_from_valve.valid.sum())
        save_rig(folder / rig_file.name, _portable(best.segment))
        partial.rename(folder / output.name)
    for line in scene_lines(placed) if placed else ():
        log.info(line)
    return segments


def _portable(segment: Segment) -> Rig:
    """Return a segment's rig with its calibration file written in, to be of use on the vehicle."""
    rig = segment.rig
    if not rig.camera.calibration:
        return rig
    source = rig.camera.model_copy(update={'calibration': None, 'intrinsics': segment.camera})
    return rig.model_copy(update={'camera': source})


def _label_each(
    recordings: list[Recording],
    rig: Rig,
    writer: SetWriter,
    settings: LabelSettings,
    config: LabellingConfig,
) -> list[LabelledSegment]:
    """Empties `recordings`, so that a day's streams are not all in memory at once."""
    if rig.rendered_from:
        mesh = load_mesh(rig.rendered_from)
        writer.add_mesh(mesh.vertices, mesh.faces)
    segments = []
    while recordings:
        recording = recordings.pop(0)
        if rig.mocap:
            segments += RecordingLabeller(recording, rig, writer, settings, config).label()
        else:
            segments.append(copy_unlabelled(recording, rig, writer, config.clocks))
    return segments


def _finish_set(writer: SetWriter, segments: list[LabelledSegment], rig: Rig) -> None:
    poses = Pose.stack([each.camera_from_valve for each in segments])
    if rig.mocap and not poses.valid.any():
        reasons = ', '.join(f'{count} {text}' for text, count in count_reasons(segments).items())
        raise BagError(
            f'No frame could be labelled ({reasons}). Check with --inspect that the images '
            'and the poses cover the same time.'
        )
    columns = {
        'stamp_ns': np.concatenate([each.stamp_ns for each in segments]),
        'capture_ns': np.concatenate([each.capture_ns for each in segments]),
        'reason': np.concatenate([each.reason for each in segments]),
        'camera_from_valve': poses.row(),
    }
    writer.finish(columns, [(each.segment, each.imu) for each in segments])
