"""Simulated counterparts of the cases in chapter 8 of Leonhardsen's thesis."""

import numpy as np

from benchmarks.catalogue import DIVES, LIGHTS
from benchmarks.comparison import MARKER, OURS, POSENETS, SIFT, Comparison, Score, Training, score
from benchmarks.store import dive
from ros2_posenet.geometry.pose import Pose

# Its tables 8.2, 8.6, 8.10, 8.14, 8.17, 8.18, 8.19 and 8.21.
PUBLISHED = [
    ["The thesis's PoseNet, on its own data and not on ours", 'median mm', 'median deg'],
    ['A: stills of a marker', '19.2', '0.63'],
    ['B: marker on the stick, random split', '26.5', '0.58'],
    ['C: ring on the stick, random split', '19.2', '0.38'],
    ['D: ring on the stick, sequential split', '20.2', '0.86'],
    ['marker on the box, within 1 m', '39.0', '1.11'],
    ['marker on the box, within 7 m', '90.0', '1.15'],
    ['full lights', '82.0', '2.48'],
    ['far lights off', '125.4', '1.89'],
    ['near lights off', '75.5', '2.02'],
    ['ring on the box, sequential split', '50.9', '1.32'],
    ['box model on the stick', '203.2', '5.96'],
    ['stick model on the box', '196.9', '4.96'],
]


def run(box: Training, stick: Training, minutes: float, posenets: bool) -> dict[str, Score]:
    """Score the frames that each training held out, against the exact truth."""
    shuffled = ('--split', 'random', '--holdout', '0.2')
    stills = Training('stills', (dive('stills'),), minutes, shuffled)
    far = Training('far', (dive('far'),), minutes, shuffled)
    lit = Training('lights', tuple(map(dive, LIGHTS)), minutes, shuffled)
    ring = Training('stick-random', (dive('stick'),), minutes, shuffled)
    cases = {
        'A: stills of a marker': (stills, ['stills'], np.inf),
        'B: marker on the stick, random split': (lit, LIGHTS, np.inf),
        'C: ring on the stick, random split': (ring, ['stick'], np.inf),
        'D: ring on the stick, sequential split': (stick, ['stick'], np.inf),
        'marker on the box, within 1 m': (far, ['far'], 1.0),
        'marker on the box, within 4 m': (far, ['far'], np.inf),
        **{f'lights {lights}': (lit, [lights], np.inf) for lights in LIGHTS},
        'ring on the box, sequential split': (box, ['box'], np.inf),
    }
    rows = {}
    for name, (training, dives, max_range_m) in cases.items():
        comparisons = [Comparison(training, dive(each), max_range_m) for each in dives]
        truth = Pose.stack([comparison.truth for comparison in comparisons])
        methods = [OURS, SIFT]
        if DIVES[dives[0]].scene.target == 'aruco':
            methods.append(MARKER)
        if posenets or training in (box, stick):
            methods += POSENETS
        for method in methods:
            poses = [
                comparison.answers().poses if method == OURS else comparison.peer(method)
                for comparison in comparisons
            ]
            rows[f'{name}: {method}'] = score(Pose.stack(poses), truth)
    return rows
