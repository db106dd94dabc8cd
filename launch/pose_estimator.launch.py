"""Starts pose_estimator. With no model, it runs the simulated demo in the namespace /demo."""

from importlib.resources import files
from pathlib import Path

import yaml
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node

PACKAGE = 'ros2_posenet'
CONFIG = Path(__file__).parents[1] / 'config' / 'pose_estimator.yaml'
PARAMETERS = {
    'model': 'The folder that train_posenet wrote. Leave it out to run the demo.',
    'rig': 'A rig file whose delays and mounts replace those in the model.',
    'image_transport': 'raw or compressed.',
    'device': 'auto, cpu, cuda or tensorrt.',
    'use_sim_time': 'true to follow /clock.',
}
TOPICS = {
    'image': 'The image topic, without /compressed.',
    'camera_info': 'The CameraInfo topic.',
    'imu': 'The IMU topic.',
}


def start(context: LaunchContext) -> list[Node]:
    given = {name: value for name, value in context.launch_configurations.items() if value}
    config = Path(given['config']).read_text()
    parameters: dict[str, object] = {name: given[name] for name in PARAMETERS if name in given}
    if 'use_sim_time' in parameters:
        parameters['use_sim_time'] = given['use_sim_time'].lower() == 'true'
    remappings = [(name, given[name]) for name in TOPICS if name in given]
    nodes, namespace = [], given.get('namespace')
    if 'model' not in parameters and not has_model(config):
        if remappings or 'rig' in parameters:
            raise RuntimeError('Topics or a rig were given, but no model. Add model:=FOLDER.')
        # The demo model must never meet a real camera, nor its valve the vehicle's TF tree.
        namespace, remappings = '/demo', [('/tf', 'tf')]
        parameters |= {'model': str(files(PACKAGE) / 'demo_model'), 'image_transport': 'compressed'}
        nodes.append(
            Node(package=PACKAGE, executable='play_dive', namespace=namespace, output='screen')
        )
    estimator = Node(
        package=PACKAGE,
        executable='pose_estimator',
        namespace=namespace,
        parameters=[given['config'], parameters],
        remappings=remappings,
        output='screen',
        on_exit=stop,
    )
    return [*nodes, estimator]


def has_model(config: str) -> bool:
    sections = (yaml.safe_load(config) or {}).values()
    return any(section.get('ros__parameters', {}).get('model') for section in sections)


def stop(event: ProcessExited, context: LaunchContext) -> Shutdown:
    """End the launch with the node; an exception is what makes its exit status non-zero."""
    if event.returncode and not context.is_shutdown:
        raise RuntimeError('pose_estimator failed; its error is above.')
    return Shutdown()


def generate_launch_description() -> LaunchDescription:
    optional = PARAMETERS | TOPICS | {'namespace': "The node's namespace."}
    return LaunchDescription(
        [
            DeclareLaunchArgument('config', default_value=str(CONFIG), description='Parameters.'),
            *(
                DeclareLaunchArgument(name, default_value='', description=text)
                for name, text in optional.items()
            ),
            OpaqueFunction(function=start),
        ]
    )
