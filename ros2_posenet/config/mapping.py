"""The thresholds of mapping."""

from ros2_posenet.util.settings import Settings


class MappingConfig(Settings):
    pass
