"""Turns the paths that a user gives into recordings: bags, videos and folders of images."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from ros2_posenet.config.inputs import INPUTS
from ros2_posenet.data.bag_recording import BagRecording, with_image_topic
from ros2_posenet.data.bags import Bag, bags_in, by_number, files_of, group_overlapping
from ros2_posenet.data.file_recording import FileRecording
from ros2_posenet.data.image_folder import ImageFolder
from ros2_posenet.data.image_names import IMAGE_SUFFIXES
from ros2_posenet.data.recording import Recording
from ros2_posenet.data.video_file import VideoFile
from ros2_posenet.data.video_index import REMUX, VIDEO_SUFFIXES
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.errors import BagError, ConfigError

_OTHER_VIDEOS = ('.ts', '.mts', '.m2ts', '.mpg', '.mpeg', '.h264', '.h265', '.flv', '.wmv', '.asf')


@dataclass(frozen=True)
class _Source:
    path: Path
    images: tuple[Path, ...] = ()  # Those of a folder of images.

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES and not self.path.is_dir()

    @property
    def is_bag(self) -> bool:
        return not (self.images or self.is_video)


def _files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    named = (each for each in folder.iterdir() if each.suffix.lower() in suffixes)
    return sorted((each for each in named if each.name[0] != '.' and each.is_file()), key=by_number)


def _sources_in(path: Path) -> list[_Source]:
    """A folder stands for the bags below it; with none, for its own images or its own videos."""
    if not path.exists():
        raise BagError(f'{path} does not exist. Check the path.')
    if path.is_file() and path.suffix.lower() in IMAGE_SUFFIXES:
        raise BagError(f'{path} is one image. Give the folder that holds them all.')
    if path.is_file() and path.suffix.lower() in _OTHER_VIDEOS:
        raise BagError(f'{path} is not an MP4, MKV or MOV. {REMUX}')
    if found := bags_in(path):
        return [_Source(each) for each in found]
    images = _files_in(path, IMAGE_SUFFIXES)
    videos = _files_in(path, VIDEO_SUFFIXES)
    if videos and len(images) < INPUTS.min_images:
        return [_Source(video) for video in videos]
    if images:
        return [_Source(path, tuple(images))]
    raise BagError(
        f'{path} holds no bag, video or image. Give a .bag, .db3 or .mcap file or its folder, an '
        'MP4, MKV or MOV, or the very folder that holds the JPEG or PNG images.'
    )


def _find(paths: Iterable[Path]) -> list[_Source]:
    found = {each.path.resolve(): each for path in paths for each in _sources_in(path)}
    if not found:
        raise BagError('No bag, video or folder of images was given. Name at least one.')
    return list(found.values())


def input_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield every file that the recordings are read from."""
    for source in _find(paths):
        yield from source.images or files_of([source.path])


def open_sources(
    paths: Iterable[Path], rig: Rig, stack: ExitStack
) -> list[list[Bag] | FileRecording]:
    """Return each once, as given. Bags stand together, by time; those that overlap are grouped."""
    sources = _find(paths)
    bags = [stack.enter_context(Bag(source.path)) for source in sources if source.is_bag]
    opened: list[list[Bag] | FileRecording] = []
    for source in sources:
        if source.images:
            opened.append(ImageFolder(source.path, source.images, rig))
        elif source.is_video:
            opened.append(stack.enter_context(closing(VideoFile(source.path, rig))))
        elif source.path == bags[0].path:
            opened += group_overlapping(bags)
    return opened


def open_recordings(paths: Iterable[Path], rig: Rig, stack: ExitStack) -> list[Recording]:
    """They stay open as long as the stack. The rig of each names the bags' topic of images."""
    sources = open_sources(paths, rig, stack)
    if bags := [bag for source in sources if isinstance(source, list) for bag in source]:
        rig = with_image_topic(rig, bags)
    recordings: list[Recording] = []
    for source in sources:
        if isinstance(source, list):
            recordings.append(BagRecording(source, rig))
        else:
            _refuse_topics(source.name, rig)
            source.rig = rig
            recordings.append(source)
    return recordings


def _refuse_topics(name: str, rig: Rig) -> None:
    poses = rig.mocap.sources.items() if rig.mocap else ()
    for key, source in [('imu', rig.imu), *((f'mocap.{role}', each) for role, each in poses)]:
        if source and source.topic:
            raise ConfigError(
                f'{name} is no bag, so it has no topic {source.topic}. In the rig file, give '
                f'{key} a file, or leave it out.'
            )
