"""The simulated dives of the accuracy and fusion benchmarks, by name."""

from ros2_posenet.sim.settings import DiveSettings, SceneSettings, WaterSettings

LIGHTS = ('full', 'far_off', 'near_off')
_MURKY = WaterSettings(murk=4, daylight=0.1)
_SILTY = WaterSettings(murk=3, daylight=0.4, silt_per_minute=10)
_STICK = SceneSettings(mount='stick')
_MARKED_STICK = SceneSettings(mount='stick', target='aruco')
_MOVED = {'tank_shift_m': 1.3, 'wheel_deg': 40.0}


def _dive(seconds: float, seed: int, **others: object) -> DiveSettings:
    return DiveSettings.model_validate({'seconds': seconds, 'seed': seed} | others)


# The store renders this one from the box's mesh.
MESH_STILLS = _dive(60, 44, stills=3000, width=640, farthest_m=1.6, nearest_m=0.25)
DIVES = {
    # To train on. The shipped model was trained on the first.
    'box': _dive(400, 40),
    'stick': _dive(90, 543, scene=_STICK),
    # To score on. Whoever tunes on one of these gives it a new seed.
    'clear': _dive(40, 561),
    'murky': _dive(40, 562, water=_MURKY),
    'stick-clear': _dive(30, 563, scene=_STICK),
    'arm': _dive(30, 564, scene={'arm': True}),
    'moved': _dive(30, 565, scene=_MOVED, water={'lights': 'far_off'}),
    'stick-moved': _dive(30, 566, scene=_MOVED | {'mount': 'stick'}, water={'lights': 'near_off'}),
    'other-box': _dive(30, 567, scene={'seed': 11}),
    'third-box': _dive(30, 568, scene={'seed': 12}),
    # For fine-tuning.
    'near-practice': _dive(60, 45, nearest_m=0.15, farthest_m=0.25),
    'near': _dive(30, 569, nearest_m=0.15, farthest_m=0.25),
    # For fusion. Those for practice are trained and tuned on.
    'silt-practice': _dive(60, 50, water=_SILTY),
    'away-practice': _dive(88, 51, look_away_s=5.5),
    'silt': _dive(60, 580, water=_SILTY),
    'away': _dive(110, 581, look_away_s=5.5),
    # The thesis's, each split into both.
    'stills': _dive(60, 570, stills=1200, scene={'target': 'aruco', 'mount': 'none'}),
    'far': _dive(120, 571, farthest_m=4, scene={'target': 'aruco'}),
    **{
        lights: _dive(50, seed, scene=_MARKED_STICK, water={'lights': lights})
        for seed, lights in enumerate(LIGHTS, 572)
    },
}
