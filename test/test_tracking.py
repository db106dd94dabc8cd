"""The estimator as the node drives it: tracking, and corners while the valve is out of view."""

import numpy as np

from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.localization.answers import Answers
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.settings import DiveSettings
from test.conftest import DIVE


def fly(dive, jpegs, add):
    estimator, estimates = Estimator(Model.load(DEMO_MODEL), dive.rig(), 'cpu'), []
    stamps = dive.truth.stamp_ns[: len(jpegs)]
    for stamp_ns, jpeg, samples in zip(
        stamps.tolist(), jpegs, dive.imu().arrivals(stamps), strict=True
    ):
        for sample in samples:
            estimator.add_imu(*sample)
        estimates.append(add(estimator, stamp_ns, Frame(jpeg, Layout('jpeg'))))
    return Answers.of([e.vision for e in estimates]), Answers.of([e.fused for e in estimates])


def test_tracking_spares_the_network_and_loses_no_accuracy(jpegs, truth):
    asked = []

    def counting(estimator, stamp_ns, frame):
        if not asked:
            propose = estimator.localizer.propose
            estimator.localizer.propose = lambda *image: asked.append(1) or propose(*image)
        return estimator.add_image(stamp_ns, frame)

    tracked = fly(Dive(DIVE), jpegs[:150], counting)[1]
    slow = fly(
        Dive(DIVE),
        jpegs[:150],
        lambda e, stamp_ns, frame: e.add_measurement(stamp_ns, e.see(frame)),
    )[1]
    assert 30 <= len(asked) < 43  # Three or four times a second.
    errors = [np.median(each.poses.distance(truth.poses[:150]), 1) for each in (tracked, slow)]
    assert (errors[0] < 1.1 * errors[1]).all()


def test_corners_hold_the_pose_while_the_pilot_looks_away():
    dive = Dive(DiveSettings(seconds=15, seed=102, look_away_s=5))
    jpegs = list(dive.render())
    vision, fused = fly(dive, jpegs, Estimator.add_image)
    blind = np.flatnonzero(~vision.poses.valid)
    assert len(blind) > 65
    metres, degrees = fused.poses.distance(dive.truth.poses)
    assert np.isfinite(metres[blind]).mean() > 0.9
    assert np.less([np.nanmax(metres), np.nanmax(degrees)], [0.04, 0.5]).all()
    assert metres[blind[-1] + 3 :].max() < 0.003

    without = fly(
        dive, jpegs, lambda e, stamp_ns, frame: e.add_measurement(stamp_ns, e.see(frame))
    )[1]
    assert without.poses.valid[blind].mean() < 0.7
