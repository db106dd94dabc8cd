"""Keeps demos and tests away from real vehicles."""

import os


def isolate() -> None:
    """Keep this process and its children on this machine, in a DDS domain of their own."""
    os.environ['ROS_AUTOMATIC_DISCOVERY_RANGE'] = 'LOCALHOST'
    if os.environ.get('ROS_DISTRO') == 'humble':
        os.environ['ROS_LOCALHOST_ONLY'] = '1'
    os.environ['ROS_DOMAIN_ID'] = str(50 + os.getpid() % 50)
