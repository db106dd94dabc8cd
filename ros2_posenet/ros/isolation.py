"""Keeps demos and tests away from real vehicles."""

import os


def isolate() -> None:
    """Keep this process and its children on this machine, in a DDS domain of their own."""
    os.environ['ROS_AUTOMATIC_DISCOVERY_RANGE'] = 'LOCALHOST'
    os.environ['ROS_DOMAIN_ID'] = str(50 + os.getpid() % 50)
