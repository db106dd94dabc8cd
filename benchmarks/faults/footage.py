"""The rendered dives that the faults share."""

import numpy as np

from ros2_posenet.sim.settings import DiveSettings, WaterSettings

SECONDS = 30
RANGES_M = ((0.15, 0.4), (0.3, 1.5), (0.8, 2.0), (1.8, 3.0))
_SILTY = WaterSettings(murk=2, daylight=0.6, silt_per_minute=8)
_READOUT_S = (0.004, 0.035)


def footage(seed: int) -> list[DiveSettings]:
    """At each range: a clear dive, one with silt, one that looks away, and a rolling shutter."""
    rng = np.random.default_rng([seed, 0])
    dives = list[DiveSettings]()
    for nearest_m, farthest_m in RANGES_M:
        readout_s = round(rng.uniform(*_READOUT_S), 4)
        for looks in ({}, {'water': _SILTY}, {'look_away_s': 3.0}, {'readout_s': readout_s}):
            path = {
                'seed': 100 * seed + len(dives),
                'nearest_m': nearest_m,
                'farthest_m': farthest_m,
            }
            dives.append(DiveSettings.model_validate({'seconds': SECONDS} | path | looks))
    return dives
