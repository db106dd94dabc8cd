"""Starts pose_estimator. By itself and with no model, it runs the simulated demo in /demo.

Included from another launch file, it takes only the arguments that are passed to it and
use_sim_time, changes none of its parent's, and never ends the parent.
"""

import inspect
import json
import tempfile
from importlib.resources import files
from itertools import pairwise
from pathlib import Path

import yaml
from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
    Shutdown,
)
from launch.events.process import ProcessExited
from launch.logging import get_logger
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node

PACKAGE = 'ros2_posenet'
CONFIG = Path(__file__).parents[1] / 'config' / 'pose_estimator.yaml'
PARAMETERS = {
    'model': 'The folder that train_posenet wrote. Leave it out to run the demo.',
    'rig': 'A rig file whose delays and mounts replace those in the model.',
    'saved_rig': 'Where the save_rig service writes what the node has calibrated.',
    'image_transport': 'raw or compressed.',
    'device': 'auto, cpu, cuda or tensorrt.',
    'threads': 'CPU threads for the network.',
    'reliability': 'Of images: auto, best_effort or reliable.',
    'max_error_m': 'No pose is published whose expected error is this many metres or more.',
    'max_error_deg': 'The same for its rotation.',
    'max_coast_s': 'How long a pose may be carried on without the valve. 0 never coasts.',
    'coast_slack': 'Multiplies both error limits while coasting.',
    'publish_tf': 'false to send nothing on /tf.',
    'valve_frame': "The valve's name in TF.",
    'autostart': 'false to wait for a lifecycle manager.',
    'use_sim_time': 'true to follow /clock.',
}
TOPICS = {
    'image': 'The image topic, without /compressed.',
    'camera_info': 'The CameraInfo topic.',
    'imu': 'The IMU topic.',
}
OTHERS = {
    'namespace': "The node's namespace.",
    'config': f'A file of parameters, in place of {CONFIG}.',
}


def find_include() -> IncludeLaunchDescription | None:
    """Return the action that is loading this file. `ros2 launch` uses one too.

    launch puts a parent's arguments and ours in one table, and only this action knows which are
    ours. launch does not pass it on, so it is taken from the call stack.
    """
    callers = (call.frame.f_locals.get('self') for call in inspect.stack(0))
    return next((each for each in callers if isinstance(each, IncludeLaunchDescription)), None)


def own_arguments(
    context: LaunchContext, include: IncludeLaunchDescription | None
) -> dict[str, str]:
    names = {*PARAMETERS, *TOPICS, *OTHERS}
    if include:
        passed = (normalize_to_list_of_substitutions(name) for name, _ in include.launch_arguments)
        names &= {'use_sim_time', *(perform_substitutions(context, name) for name in passed)}
    return {name: value for name in names if (value := context.launch_configurations[name])}


def has_model(config: Path) -> bool:
    """Tell whether a file of parameters names a model, under however many namespaces."""
    with config.open('rb') as file:
        words = [getattr(event, 'value', 'not empty') for event in yaml.parse(file)]
    return any(key == 'model' and value for key, value in pairwise(words))


def as_overrides(parameters: dict[str, object]) -> str:
    """Return a file of parameters that wins over every section of the config.

    Sections count in the order in which their names first appear. launch_ros would file ours under
    /**, which a config may have above the node's own section.
    """
    with tempfile.NamedTemporaryFile('w', prefix='launch_params_', delete=False) as file:
        json.dump({'/**/pose_estimator': {'ros__parameters': parameters}}, file, ensure_ascii=False)
    return file.name


def start(context: LaunchContext, include: IncludeLaunchDescription | None) -> list[Node]:
    # `ros2 launch` wraps a file in a description that holds nothing but its include.
    alone = not include or context.locals.event.launch_description.entities == [include]
    try:
        return nodes(own_arguments(context, include), alone)
    except (OSError, ValueError, yaml.YAMLError) as error:
        if alone:
            raise
        get_logger(PACKAGE).error(f'pose_estimator is not started. {error}')
        return []


def nodes(given: dict[str, str], alone: bool) -> list[Node]:
    config = Path(given.get('config', CONFIG)).expanduser()
    parameters: dict[str, object] = {name: given[name] for name in PARAMETERS if name in given}
    if 'use_sim_time' in parameters:
        parameters['use_sim_time'] = given['use_sim_time'].lower() in ('true', '1')
    remappings = [(name, given[name]) for name in TOPICS if name in given]
    players = []
    namespace = given.get('namespace')
    if not has_model(config) and 'model' not in parameters:
        if not alone:
            raise ValueError('No model was passed to it. Add model to its launch arguments.')
        if remappings or 'rig' in parameters:
            raise ValueError('Topics or a rig were given, but no model. Add model:=FOLDER.')
        # The demo model must never meet a real camera, nor its valve the vehicle's TF tree.
        namespace = '/demo'
        remappings = [('/tf', 'tf')]
        parameters |= {'model': str(files(PACKAGE) / 'demo_model'), 'image_transport': 'compressed'}
        players.append(
            Node(package=PACKAGE, executable='play_dive', namespace=namespace, output='screen')
        )
    estimator = Node(
        package=PACKAGE,
        executable='pose_estimator',
        namespace=namespace,
        parameters=[str(config), as_overrides(parameters)],
        remappings=remappings,
        output='screen',
        on_exit=stop if alone else None,
    )
    return [*players, estimator]


def stop(event: ProcessExited, context: LaunchContext) -> Shutdown:
    """End the launch with the node; an exception is what makes its exit status non-zero."""
    if event.returncode and not context.is_shutdown:
        raise RuntimeError('pose_estimator failed; its error is above.')
    return Shutdown()


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(name, default_value='', description=text)
        for name, text in (PARAMETERS | TOPICS | OTHERS).items()
    ]
    starter = OpaqueFunction(function=start, args=[find_include()])
    # The group keeps our arguments' defaults from leaking into a parent.
    return LaunchDescription([GroupAction([*arguments, starter])])
