"""What a model stores beside its networks: its thresholds and its map's region."""

import json
from dataclasses import replace

import numpy as np
import pytest

from ros2_posenet.api import DEMO_MODEL, PoseNetError, ValveLocator
from ros2_posenet.config.model import ModelConfig
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.refiner import make_refiner
from ros2_posenet.localization.results import UNKNOWN_VIEW
from ros2_posenet.model.valve_map import Region, ValveMap
from ros2_posenet.model.valve_model import Model


def edit_card(folder, change):
    card = json.loads((folder / 'model.json').read_text())
    change(card)
    (folder / 'model.json').write_text(json.dumps(card))


def test_a_model_stores_its_thresholds_and_the_estimator_obeys_them(tmp_path, jpegs):
    Model.load(DEMO_MODEL).save(tmp_path)
    assert Model.load(tmp_path).card.config == ModelConfig()
    assert ValveLocator(tmp_path).add_image(0, jpegs[0].tobytes()).state == 'tracking'
    edit_card(tmp_path, lambda card: card['config']['localization']['patches'].update(min_share=1))
    assert ValveLocator(tmp_path).add_image(0, jpegs[0].tobytes()).state == 'lost'


@pytest.mark.parametrize(
    ('typed', 'words'), [({'max_niss': 1}, 'did you mean max_nis'), ({'max_nis': 0}, 'default, 45')]
)
def test_a_mistyped_threshold_is_named(tmp_path, typed, words):
    Model.load(DEMO_MODEL).save(tmp_path)
    edit_card(tmp_path, lambda card: card['config']['fusion']['gate'].update(typed))
    with pytest.raises(PoseNetError, match=words):
        Model.load(tmp_path)


def test_a_map_vouches_by_its_region_wherever_the_origin_is(dive_set, truth):
    model = Model.load(DEMO_MODEL)
    old, shift = model.read_map(), np.array([0, 3.0, 0])
    patches = old.features
    patches = replace(patches, points=patches.points + shift, seen_from=patches.seen_from + shift)
    moved = ValveMap(old.landmarks + shift, patches, Region(shift, old.region.radius_m))
    moved = ValveMap.unpack(moved.pack())
    pose = truth.poses[0] @ Pose(np.eye(3), -shift)
    image = dive_set.frame(0).decode(), model.card.camera

    fix = make_refiner(moved).refine(*image, pose)
    back = fix.camera_from_valve @ Pose(np.eye(3), shift)
    assert back.distance(truth.poses[0])[0] < 0.001
    assert make_refiner(replace(moved, region=old.region)).refine(*image, pose) is UNKNOWN_VIEW
