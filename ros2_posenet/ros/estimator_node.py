"""The pose_estimator node's life: it loads the model, starts, stops and ends."""

import gc
from collections.abc import Callable
from typing import Any

import cv2
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from threadpoolctl import threadpool_limits

from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.model.valve_model import Model
from ros2_posenet.ros.fastdds import use_low_latency_profile
from ros2_posenet.ros.parameters import read_settings, ros_context
from ros2_posenet.ros.pipeline import Pipeline
from ros2_posenet.ros.settings import NodeSettings
from ros2_posenet.ros.spin import spin
from ros2_posenet.sensors.rig import load_rig
from ros2_posenet.util.errors import PoseNetError


class PoseEstimator(LifecycleNode):
    """Configuring loads the model. The topics exist only while the node is active."""

    def __init__(self) -> None:
        super().__init__('pose_estimator', automatically_declare_parameters_from_overrides=True)
        self._settings = read_settings(self, NodeSettings)
        self._estimator: Estimator | None = None
        self._permanent = self._entities()  # rclpy's own, for parameters and the lifecycle.
        self._failure: Exception | None = None

    def start(self) -> None:
        if not self._settings.autostart:
            self.get_logger().info('Waiting to be configured and activated.')
            return
        for transition in (self.trigger_configure, self.trigger_activate):
            transition()
            if self._failure:
                raise self._failure

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._load)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._run)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._stop)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._estimator = None
        return self._attempt(self._stop)

    on_shutdown = on_cleanup

    def _attempt(self, action: Callable[[], None]) -> TransitionCallbackReturn:
        """rclpy would swallow an error without a word."""
        try:
            action()
        except Exception as error:
            self._failure = error
            if self.executor:  # Before the node spins, start() raises the error instead.
                text = str(error) if isinstance(error, PoseNetError) else repr(error)
                self.get_logger().error(text)
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _load(self) -> None:
        settings = self._settings
        model = Model.load(settings.model.expanduser())
        rig = load_rig(settings.rig.expanduser()) if settings.rig else None
        self._estimator = Estimator(model, rig, settings.device, settings.threads, settings)
        if not self._estimator.localizer.has_map:
            self.get_logger().warning('This PoseNet has no map to check it. Train it again.')

    def _run(self) -> None:
        estimator = self._estimator
        assert estimator
        estimator.reset()
        pipeline = Pipeline(self, self._settings, estimator)  # Its callbacks keep it alive.
        self.get_logger().info(
            f'Running the {estimator.card.architecture} model {self._settings.model} on '
            f'{estimator.provider}, reading {pipeline.images.topic}.'
        )

    def _entities(self) -> dict[Any, Callable[[Any], bool]]:
        """Return each entity with the method that destroys it."""
        # rclpy subscribes to /clock whenever use_sim_time is turned on.
        subscriptions = [each for each in self.subscriptions if each.topic != '/clock']
        kinds = [
            (subscriptions, self.destroy_subscription),
            (self.timers, self.destroy_timer),
            (self.services, self.destroy_service),
            (self.publishers, self.destroy_publisher),
        ]
        return {entity: destroy for entities, destroy in kinds for entity in entities}

    def _stop(self) -> None:
        for entity, destroy in self._entities().items():
            if entity not in self._permanent:
                destroy(entity)


def spin_estimator() -> None:
    use_low_latency_profile()
    # The arrays are small: more threads would only spin on cores that the controller needs.
    cv2.setNumThreads(1)
    threadpool_limits(1)
    with ros_context():
        node = PoseEstimator()
        node.start()
        gc.freeze()  # A full collection of all that was imported would delay a frame.
        spin(node)
