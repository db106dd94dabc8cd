"""Plays recordings to the estimator as the node would receive them. Needs no motion capture."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ros2_posenet.core.camera import Camera
from ros2_posenet.core.errors import BagError
from ros2_posenet.core.images import Frame
from ros2_posenet.core.progress import progress
from ros2_posenet.core.rig import CameraSource, ImuSource, Rig
from ros2_posenet.core.settings import Settings
from ros2_posenet.data.bags import Bag
from ros2_posenet.data.mocap import short_kind
from ros2_posenet.data.recording import IMAGE_KINDS, Recording
from ros2_posenet.estimation.estimator import Estimate, Estimator

log = logging.getLogger('ros2_posenet')


class Topics(Settings):
    image_topic: str | None = None
    """Each topic is by default the rig's, or else the only one of its kind in the bag."""
    info_topic: str | None = None
    """Without a valid CameraInfo, the calibration of the rig or the model is used."""
    imu_topic: str | None = None
    """Without an IMU, the poses come from vision alone."""


@dataclass(frozen=True, eq=False)
class Step:
    stamp_ns: int  # The image's own; its time of receipt if it has none.
    frame: Frame
    camera: Camera
    estimate: Estimate


def _choose(
    bags: list[Bag], kinds: Collection[str], option: str, given: str | None, usual: str | None
) -> str | None:
    present = {
        name
        for bag in bags
        for name, info in bag.topics.items()
        if info.count and short_kind(info.kind) in kinds
    }
    if (wanted := '/' + given.strip('/') if given else usual) in present:
        return wanted
    if given or len(present) > 1:
        problem = f'no such messages on {wanted}' if wanted else 'several such topics'
        raise BagError(
            f'For {option}, {bags[0].path} has {problem}. '
            + (f'Give one of: {", ".join(sorted(present))}.' if present else 'Leave it out.')
        )
    return min(present, default=None)


def _sources(bags: list[Bag], rig: Rig, topics: Topics) -> Rig:
    """Return a rig that names just the topics to read."""
    image = _choose(bags, IMAGE_KINDS, '--image-topic', topics.image_topic, rig.camera.topic)
    if image is None:
        raise BagError(f'{bags[0].path} holds no images. Add the bag of the same dive that does.')
    info = _choose(bags, ['CameraInfo'], '--info-topic', topics.info_topic, rig.camera.info_topic)
    imu = rig.imu and _choose(bags, ['Imu'], '--imu-topic', topics.imu_topic, rig.imu.topic)
    log.info(f'Reading {", ".join(str(topic) for topic in (image, info, imu) if topic)}.')
    camera = CameraSource(topic=image, info_topic=info)
    update = {'camera': camera, 'imu': ImuSource(topic=str(imu)) if imu else None, 'mocap': None}
    return rig.model_copy(update=update)


def play(bags: list[Bag], estimator: Estimator, topics: Topics) -> Iterator[Step]:
    """Yield a step for each image of one recording."""
    recording = Recording(bags, _sources(bags, estimator.rig, topics))
    recording.read_camera()
    unfused = Counter[str]()
    estimator.reset()
    for frame in progress(recording.frames(), 'Estimating', recording.frame_count):
        for stamp_ns, sample in recording.imu.drain():
            estimator.add_imu(stamp_ns, sample)
        ((stamp_ns, _),) = recording.images.drain()
        camera = recording.camera or estimator.camera
        yield Step(stamp_ns, frame, camera, estimator.add_image(stamp_ns, frame, camera))
        unfused[estimator.vision_only] += 1
    if not recording.camera:
        log.warning(f'{recording.name} has no valid CameraInfo, so the stored calibration is used.')
    for reason, count in unfused.items():
        if reason and count > recording.frame_count / 20:
            log.warning(f'Vision alone for {count} frames: {reason}.')
