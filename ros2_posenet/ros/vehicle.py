"""The vehicle's end of the node's topics, for the demo, the tests and the benchmarks."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from ros2_posenet.ros.parameters import ros_context

_POLL_S = 0.02  # A condition may come true without a callback.
_EXIT_S = 10.0  # After SIGTERM, before SIGKILL.
_NAMESPACE_NUMBERS = itertools.count()


class Vehicle:
    """A node whose callbacks run only while it waits."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.ros_args = ('-r', f'__ns:={node.get_namespace()}')
        """What puts another node into the same namespace."""
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)

    def wait(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        """Serve callbacks for this long at most. Tell whether the condition came true."""
        deadline = time.monotonic() + seconds
        while not until():
            left_s = deadline - time.monotonic()
            if left_s <= 0:
                return False
            self._executor.spin_once(timeout_sec=min(left_s, _POLL_S))
        return True


@contextmanager
def private_node(name: str) -> Iterator[Node]:
    """Start rclpy, and give a node in a namespace that nothing else on this machine has."""
    with ros_context(handle_signals=False):
        node = Node(name, namespace=f'/{name}_{os.getpid()}_{next(_NAMESPACE_NUMBERS)}')
        try:
            yield node
        finally:
            node.destroy_node()


@contextmanager
def module_process(module: str, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    """Run a module's main() in a process of its own, which ends with the block."""
    code = f'from {module} import main; main()'
    with subprocess.Popen([sys.executable, '-c', code, *arguments]) as process:
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_S)
            process.kill()


@contextmanager
def estimator_process(*ros_args: str, **parameters: object) -> Iterator[subprocess.Popen[bytes]]:
    """Run pose_estimator in a process of its own."""
    arguments = ['--ros-args', *ros_args]
    for name, value in parameters.items():
        arguments += ['-p', f'{name}:={value}']
    with module_process('ros2_posenet.cli.pose_estimator', *arguments) as process:
        yield process
