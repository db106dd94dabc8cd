"""Plays recordings to the estimator as the node would receive them. Needs no motion capture."""

import logging
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path

from ros2_posenet.data.bag_recording import IMAGE_KINDS, BagRecording, topics_of
from ros2_posenet.data.bags import Bag
from ros2_posenet.data.camera_topics import infos_beside
from ros2_posenet.data.file_recording import FileRecording
from ros2_posenet.data.recording import Recording
from ros2_posenet.estimation import replay
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.findings import calibrated_rig, corrections, findings
from ros2_posenet.estimation.lens_choice import NO_LENS, Lens
from ros2_posenet.evaluation.bag_log import aligned_log, track_by_vision
from ros2_posenet.geometry.camera import Camera, same_shape
from ros2_posenet.localization.results import Estimate
from ros2_posenet.sensors.images import Frame
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import CameraSource, ImuSource, Rig
from ros2_posenet.util.errors import BagError
from ros2_posenet.util.progress import progress
from ros2_posenet.util.settings import Settings

log = logging.getLogger('ros2_posenet')
_AUTO = 'auto'
_UNFUSED_SHARE = 0.05  # Fewer frames without the IMU are not worth a warning.


class Topics(Settings):
    image_topic: str = _AUTO
    """auto is the rig's, or else the only one in the bag."""
    info_topic: str = _AUTO
    """auto is the one beside the images. With none, the stored calibration is used."""
    imu_topic: str = _AUTO
    """auto is the rig's, or else the only one. With none, poses come from vision alone."""

    def log_of(self, rig: Rig | None) -> Path | None:
        """Return the imu.file of the user's rig, unless an option overrules it."""
        return rig.imu.file if rig and rig.imu and self.imu_topic == _AUTO else None


@dataclass(frozen=True, eq=False)
class Step:
    stamp_ns: int  # The image's own; its time of receipt if it has none.
    frame: Frame
    camera: Camera
    estimate: Estimate


def _choose(option: str, given: str, present: set[str], *guesses: set[str]) -> str | None:
    """Return the given topic, or the first guess that leaves one; None if there is none to take."""
    auto = given == _AUTO
    if given.lower() in ('', 'none') or (auto and not present):
        return None
    for guess in guesses if auto else [{'/' + given.strip('/')}]:
        if len(found := guess & present) == 1:
            return found.pop()
    problem = f'{option} is in doubt' if auto else f'The recording has no {given} for {option}'
    if not present:
        raise BagError(f'{problem}. Leave it out.')
    choices = sorted(present) if option == '--image-topic' else [*sorted(present), 'none']
    raise BagError(f'{problem}. Give one of: {", ".join(choices)}.')


def _sources(bags: list[Bag], estimator: Estimator, topics: Topics) -> Rig:
    """Return a rig that names just the topics to read."""
    rig = estimator.rig
    images = topics_of(bags, IMAGE_KINDS)
    infos = topics_of(bags, ['CameraInfo'])
    imus = topics_of(bags, ['Imu'])
    image = _choose('--image-topic', topics.image_topic, images, {rig.camera.topic or ''}, images)
    if image is None and images:
        raise BagError(
            f'Images are needed. Give --image-topic one of: {", ".join(sorted(images))}.'
        )
    if image is None:
        raise BagError(f'{bags[0].path} holds no images. Add the bag of the same dive that does.')
    # Another camera's calibration would give wrong poses, so being the only one is not enough.
    usual = {rig.camera.info_topic or ''} if image == rig.camera.topic else set()
    beside = infos_beside(image, infos)
    info = None
    if not estimator.lenses(image).given:
        info = _choose('--info-topic', topics.info_topic, infos, usual, beside)
    imu = None
    if rig.imu:
        imu = _choose('--imu-topic', topics.imu_topic, imus, {rig.imu.topic or ''}, imus)
    log.info(f'Reading {", ".join(filter(None, (image, info, imu)))}.')
    camera = CameraSource(topic=image, info_topic=info)
    update = {'camera': camera, 'imu': imu and ImuSource(topic=imu), 'mocap': None}
    return rig.model_copy(update=update)


def _arrivals(recording: Recording, camera: Camera) -> Iterator[replay.Arrival]:
    """The order is that of the recording."""
    for frame in recording.frames():
        ((stamp_ns, _),) = recording.images.drain()
        yield replay.Arrival(recording.imu.drain(), stamp_ns, frame, camera)


def _arrivals_with_log(
    recording: Recording, camera: Camera, estimator: Estimator, imu: ImuSamples
) -> Iterator[replay.Arrival]:
    """Play the recording once by vision alone, to align the log. That may set the IMU's mount."""
    arrivals = progress(_arrivals(recording, camera), 'Aligning', recording.frame_count)
    track = track_by_vision(estimator, arrivals)
    imu, rig = aligned_log(track, imu, estimator.rig, recording.name)
    estimator.reset(rig)
    return replay.in_order(imu, track.stamp_ns, ((frame, camera) for frame in recording.frames()))


def _require_same_shape(recording: FileRecording, lens: Lens) -> None:
    width, height = recording.size
    camera = lens.camera
    if not same_shape(recording.size, (camera.width, camera.height)):
        raise BagError(
            f'{recording.name} is {width}x{height}, but the calibration in the {lens.source} is '
            f'for {camera.width}x{camera.height}, another shape. Give --rig a file with this '
            "camera's camera.calibration."
        )


def play(
    source: list[Bag] | FileRecording,
    estimator: Estimator,
    topics: Topics,
    imu_log: ImuSamples | None,
) -> Generator[Step, None, Rig]:
    """Yield a step for each image of one recording. Return the rig as they have calibrated it."""
    if imu_log is not None:
        topics = topics.model_copy(update={'imu_topic': 'none'})
    recording: Recording
    if isinstance(source, list):
        recording = BagRecording(source, _sources(source, estimator, topics))
        recording.read_camera()
    else:
        recording = source
    topic = recording.rig.camera.topic
    lens = estimator.lenses(topic).choose(recording.camera)
    if lens is None:
        raise BagError(f'In {recording.name}, {NO_LENS}.')
    if isinstance(recording, FileRecording):
        _require_same_shape(recording, lens)
    elif lens.source == 'model':
        log.warning(f'{recording.name} has no valid CameraInfo, so the stored calibration is used.')
    unfused = Counter[str]()
    estimator.reset()
    if imu_log is None:
        arrivals = _arrivals(recording, lens.camera)
    else:
        arrivals = _arrivals_with_log(recording, lens.camera, estimator, imu_log)
    shown = progress(arrivals, 'Estimating', recording.frame_count)
    for arrival, estimate in replay.play(estimator, shown):
        yield Step(arrival.stamp_ns, arrival.frame, estimator.lens.in_use, estimate)
        unfused[estimator.vision_only] += 1
    for reason, count in unfused.items():
        if reason and count > _UNFUSED_SHARE * recording.frame_count:
            log.warning(f'Vision alone for {count} frames: {reason}.')
    for sentence in corrections(findings(estimator)).values():
        log.warning(sentence)
    return calibrated_rig(estimator, topic)
