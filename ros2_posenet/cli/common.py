"""What every command shares: argument parsing, one-line errors and exit codes."""

import logging
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from typing import Annotated

import tyro

from ros2_posenet.cli.settings_rule import SETTINGS_RULE
from ros2_posenet.util.errors import PoseNetError

OutputPath = Annotated[Path, tyro.conf.arg(aliases=['-o'])]
Inline = tyro.conf.arg(name='')  # The options of a settings class, without a prefix.

_ROS = 'Source a ROS 2 installation, or run `make setup`.'
_TRAIN = 'Install ros2_posenet with its train extra, as in pip install ".[cpu,train]".'
_REMEDIES = {
    'onnxruntime': 'Install ros2_posenet with its cpu or gpu extra, as in pip install ".[cpu]".',
    'embreex': 'The simulator needs it: pip install embreex.',
    **dict.fromkeys(
        ('rclpy', 'sensor_msgs', 'nav_msgs', 'diagnostic_msgs', 'visualization_msgs'), _ROS
    ),
    **dict.fromkeys(
        (
            'torch',
            'torchvision',
            'timm',
            'lightning_fabric',
            'huggingface_hub',
            'onnx',
            'onnxscript',
            'safetensors',
            'tensorboard',
        ),
        _TRAIN,
    ),
}


@contextmanager
def plain_errors() -> Iterator[None]:
    """Exit with one line and status 1 for a known error, and 130 when interrupted."""
    logger = logging.getLogger('ros2_posenet')
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.handlers = [logging.StreamHandler(sys.stdout)]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _REMEDIES:
            raise
        sys.exit(f'error: {error.name} is not installed. {_REMEDIES[error.name]}')
    except PoseNetError as error:
        sys.exit('error: ' + ' '.join(str(error).split()))
    except OSError as error:
        cause = ' '.join(str(error).split())
        sys.exit(f'error: {cause}. Check the path, its permissions and the free disk space.')
    except KeyboardInterrupt:
        print('Interrupted.', file=sys.stderr)
        sys.exit(130)


def parse[T](target: Callable[..., T], arguments: list[str] | None = None) -> T:
    """Call a function or a settings class with the command line as its arguments."""
    flags = (tyro.conf.FlagCreatePairsOff,)
    return tyro.cli(target, args=arguments, config=flags, registry=SETTINGS_RULE)


def run(command: Callable[..., None]) -> None:
    @wraps(command)
    def bind(*arguments: object, **options: object) -> Callable[[], None]:
        return partial(command, *arguments, **options)

    with plain_errors():
        parse(bind)()
