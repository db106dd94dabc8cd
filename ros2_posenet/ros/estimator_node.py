"""The pose_estimator node's life: it loads the model, starts, stops and ends."""

import gc
import os
from pathlib import Path
from typing import Any

import cv2
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from threadpoolctl import threadpool_limits

from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.model.valve_model import Model
from ros2_posenet.ros.parameters import read_settings, ros_context
from ros2_posenet.ros.pipeline import Pipeline
from ros2_posenet.ros.settings import NodeSettings
from ros2_posenet.ros.spin import spin
from ros2_posenet.sensors.rig import load_rig
from ros2_posenet.util.errors import PoseNetError

_KINDS = ('subscription', 'timer', 'service', 'publisher')


class PoseEstimator(LifecycleNode):
    """Configuring loads the model. The topics exist only while the node is active."""

    def __init__(self) -> None:
        super().__init__('pose_estimator', automatically_declare_parameters_from_overrides=True)
        self._settings = read_settings(self, NodeSettings)
        self._loaded: Estimator | None = None
        self._own = self._entities()
        self._failure: Exception | None = None

    def start(self) -> None:
        if self._settings.autostart:
            for transition in (self.trigger_configure, self.trigger_activate):
                transition()
                if self._failure:
                    raise self._failure
        else:
            self.get_logger().info('Waiting to be configured and activated.')

    def _attempt(self, action: Any) -> TransitionCallbackReturn:
        """rclpy would swallow an error without a word."""
        try:
            action()
        except Exception as error:
            self._failure = error
            if not self._settings.autostart or self.executor:
                self.get_logger().error(
                    str(error) if isinstance(error, PoseNetError) else repr(error)
                )
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._load)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._run)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._stop)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._loaded = None
        return self._attempt(self._stop)

    on_shutdown = on_cleanup

    def _load(self) -> None:
        settings = self._settings
        model = Model.load(settings.model.expanduser())
        rig = load_rig(settings.rig.expanduser()) if settings.rig else None
        self._loaded = Estimator(model, rig, settings.device, settings.threads, settings)
        if not self._loaded.localizer.has_map:
            self.get_logger().warning('This PoseNet has no map to check it. Train it again.')

    def _run(self) -> None:
        estimator = self._loaded
        assert estimator
        estimator.reset()
        topic = Pipeline(self, self._settings, estimator).images.topic
        self.get_logger().info(
            f'Running the {estimator.card.architecture} model {self._settings.model} on '
            f'{estimator.provider}, reading {topic}.'
        )

    def _entities(self) -> list[tuple[str, Any]]:
        every = self.subscriptions, self.timers, self.services, self.publishers
        return [(kind, entity) for kind, some in zip(_KINDS, every, strict=True) for entity in some]

    def _stop(self) -> None:
        for kind, entity in self._entities():
            if (kind, entity) not in self._own and getattr(entity, 'topic', '') != '/clock':
                getattr(self, f'destroy_{kind}')(entity)


def _hasten_fast_dds() -> None:
    """Use our profile, unless the user has one in any place that Fast DDS or its RMW reads."""
    variables = 'FASTDDS_DEFAULT_PROFILES_FILE', 'FASTRTPS_DEFAULT_PROFILES_FILE'
    if not (any(map(os.environ.get, variables)) or Path('DEFAULT_FASTDDS_PROFILES.xml').exists()):
        os.environ[variables[0]] = str(Path(__file__).with_name('fastdds.xml'))


def spin_estimator() -> None:
    _hasten_fast_dds()
    # The arrays are small: more threads would only spin on cores that the controller needs.
    cv2.setNumThreads(1)
    threadpool_limits(1)
    with ros_context():
        (node := PoseEstimator()).start()
        gc.freeze()  # A full collection of all that was imported would delay a frame.
        spin(node)
