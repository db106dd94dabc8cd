"""A config that maps in seconds, from far fewer frames than a real map uses."""

from ros2_posenet.config.mapping import MappingConfig


def small_config(seeds, keyframes):
    return MappingConfig(
        seeds={'count': seeds},
        reconstruction={'keyframes': keyframes},
        alignment={'frames': 90},
        uncertainty={'frames': 30},
        merging={'frames': 30, 'min_shared_frames': 15},
    )


def as_prelude(config):
    """Return code that makes train_posenet use this config, and check its network on few frames."""
    return (
        'from ros2_posenet.cli import train_posenet as command\n'
        'from ros2_posenet_training.vision import export\n'
        f'command.DEFAULT_MAPPING = command.DEFAULT_MAPPING.model_validate({config.model_dump()})\n'
        'export._CHECKS = 16\n'
        'export._COMPARED_FRAMES = 4\n'
    )


SMALL = small_config(seeds=12, keyframes=40)
TINY = small_config(seeds=5, keyframes=20)
