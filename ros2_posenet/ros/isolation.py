"""Keeps demos and tests away from real vehicles."""

import os

_DOMAINS = range(50, 100)  # Far from the low numbers that vehicles tend to have.


def isolate() -> None:
    """Keep this process and its children on this machine, in a DDS domain of their own."""
    os.environ['ROS_AUTOMATIC_DISCOVERY_RANGE'] = 'LOCALHOST'
    os.environ['ROS_DOMAIN_ID'] = str(_DOMAINS[os.getpid() % len(_DOMAINS)])
