"""The Fast DDS profile that asks at once for the lost parts of a large image."""

import os
from pathlib import Path

_PROFILE = Path(__file__).with_name('fastdds.xml')
# Where Fast DDS and its RMW look for a profile.
_VARIABLE = 'FASTDDS_DEFAULT_PROFILES_FILE'
_OLD_VARIABLE = 'FASTRTPS_DEFAULT_PROFILES_FILE'
_DEFAULT_FILE = Path('DEFAULT_FASTDDS_PROFILES.xml')


def use_low_latency_profile() -> None:
    """Call before rclpy starts. A profile of the user's own is left in force."""
    if not (os.environ.get(_VARIABLE) or os.environ.get(_OLD_VARIABLE) or _DEFAULT_FILE.exists()):
        os.environ[_VARIABLE] = str(_PROFILE)
