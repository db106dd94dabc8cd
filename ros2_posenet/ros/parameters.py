"""ROS parameters that fill a settings class, so that each default has one home."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import rclpy
from rcl_interfaces.msg import IntegerRange, ParameterDescriptor
from rclpy.executors import ExternalShutdownException
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from ros2_posenet.util.errors import ConfigError
from ros2_posenet.util.settings import Settings, validate

_BUILT_IN = ('use_sim_time', 'start_type_description_service', 'qos_overrides.')


@contextmanager
def ros_context(handle_signals: bool = True) -> Iterator[None]:
    """Start and stop rclpy. With `handle_signals`, SIGINT and SIGTERM end the block cleanly."""
    options = SignalHandlerOptions.ALL if handle_signals else SignalHandlerOptions.NO
    try:
        rclpy.init(signal_handler_options=options)
    except (rclpy_implementation.RCLError, rclpy_implementation.UnknownROSArgsError) as error:
        raise ConfigError(f'Bad ROS arguments: {error!s:.200}. Write -p name:=value.') from None
    try:
        yield
    except KeyboardInterrupt, ExternalShutdownException:
        if not handle_signals:
            raise
    except RuntimeError:
        if rclpy.ok():  # Otherwise the signal came in the middle of a call.
            raise
    finally:
        if handle_signals:  # Ctrl-C comes twice: from the terminal, and from ros2 launch.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        rclpy.try_shutdown()


def make_node(name: str) -> Node:
    """Return a node that has declared every parameter it was given, so that typos can be named."""
    return Node(name, automatically_declare_parameters_from_overrides=True)


def read_settings[S: Settings](node: Node, kind: type[S], start: dict[str, Any] | None = None) -> S:
    """Validate the parameters of a node from make_node, and declare them all, read-only."""
    given = dict(start or {})
    for name, parameter in node.get_parameters_by_prefix('').items():
        if not name.startswith(_BUILT_IN):
            node.undeclare_parameter(name)
            if parameter.value not in ('', None):  # ROS has no null, so '' stands for it.
                given[name] = parameter.value
    settings = validate(kind, given, f'The parameters of {node.get_name()}')
    schema = kind.model_json_schema()['properties']
    for name, value in settings.model_dump(mode='json').items():
        description = kind.model_fields[name].description
        descriptor = ParameterDescriptor(description=description, read_only=True)
        limits = schema[name]
        if isinstance(value, int) and 'maximum' in limits:
            allowed = IntegerRange(from_value=limits['minimum'], to_value=limits['maximum'])
            descriptor.integer_range = [allowed]
        ros_value = '' if value is None else value
        node.declare_parameter(name, ros_value, descriptor, ignore_override=True)
    return settings
