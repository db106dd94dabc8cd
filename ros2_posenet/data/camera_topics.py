"""Which CameraInfo belongs to which images. Another camera's would give wrong poses."""

from collections.abc import Collection
from posixpath import basename, commonprefix, dirname

# image_transport puts each of these below the topic that the CameraInfo stands beside.
_TRANSPORTS = ('compressed', 'ffmpeg', 'foxglove', 'theora', 'h264', 'h265', 'zstd')


def infos_beside(image_topic: str, info_topics: Collection[str]) -> set[str]:
    """Return those in the images' own namespace; of several, those named most like them."""
    bases = [image_topic]
    if basename(image_topic) in _TRANSPORTS:
        bases.append(dirname(image_topic))
    for base in bases:
        beside = [topic for topic in info_topics if dirname(topic) == dirname(base)]
        likeness = {topic: len(commonprefix([topic, base])) for topic in beside}
        if beside:
            return {topic for topic in beside if likeness[topic] == max(likeness.values())}
    return set()
