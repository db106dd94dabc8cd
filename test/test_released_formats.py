"""Files that an earlier release wrote open whole, and mean what they meant."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.data.tum import read_tum
from ros2_posenet.egomotion.clips import clips_of
from ros2_posenet.egomotion.model import EgomotionModel
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.localization.localizer import Localizer
from ros2_posenet.model.runtime import Network
from ros2_posenet.model.valve_model import VISION, Model
from ros2_posenet.sensors.rig import load_rig

VERSION_1 = Path(__file__).parent / 'data' / 'version_1'


def assert_holds(loaded, stored):
    """Every stored value is there after loading. A later release may add keys."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(loaded[key], value)
    else:
        assert loaded == stored


@pytest.mark.parametrize(('name', 'frames'), [('set.h5', 36), ('mesh_set.h5', 3)])
def test_a_set_opens_whole(name, frames):
    data = LabelledSet(VERSION_1 / name)
    assert len(data) == frames
    with h5py.File(VERSION_1 / name) as file:
        for column in ('stamp_ns', 'capture_ns', 'reason'):
            assert_array_equal(getattr(data, column), file[column])
        assert_allclose(data.camera_from_valve.row(), file['camera_from_valve'], atol=1e-12)
        sent = np.concatenate([data.frame(n).data for n in range(frames)])
        assert_array_equal(sent, file['images/bytes'])
        for segment, group in zip(data.segments, file['takes'].values(), strict=True):
            assert_holds(segment.model_dump(mode='json'), json.loads(group['about'][()]))
            imu = data.imu(segment)
            assert_array_equal(imu.stamp_ns, group['imu_ns'])
            assert_array_equal(imu.gyro, group['gyro'])
            assert_array_equal(imu.accel, group['accel'])


def test_the_mesh_and_the_rig_file_open():
    vertices, faces = LabelledSet(VERSION_1 / 'mesh_set.h5').mesh()
    assert_allclose(np.ptp(vertices, axis=0), (0.1, 0.3, 0.2), atol=1e-6)
    assert len(faces) == 12
    assert load_rig(VERSION_1 / 'set.rig.yaml') == LabelledSet(VERSION_1 / 'set.h5').segments[0].rig


def test_a_model_opens_whole_and_finds_the_valve():
    model, data = Model.load(VERSION_1 / 'model'), LabelledSet(VERSION_1 / 'set.h5')
    stored = json.loads((VERSION_1 / 'model' / 'model.json').read_text())
    assert stored.pop('format_version') == 1
    assert_holds(model.card.model_dump(mode='json'), stored)
    assert set(model.files) == set(stored['sha256'])
    truth, segment = read_tum(VERSION_1 / 'truth.tum'), data.segments[0]
    estimator, in_fp32 = Estimator(model), Localizer(model, Network(model.files[VISION]).run)
    stamps = data.stamp_ns[: segment.stop]
    for n, samples in enumerate(data.imu(segment).arrivals(stamps)):
        for sample in samples:
            estimator.add_imu(*sample)
        fused = estimator.add_image(int(stamps[n]), data.frame(n)).fused
        for fix in (fused, in_fp32.locate(data.frame(n).decode(), segment.camera)):
            assert np.less(fix.camera_from_valve.distance(truth.poses[n]), (0.002, 0.3)).all()
    assert not estimator.vision_only


def test_a_migrated_map_keeps_its_arrays_and_gains_the_region_that_it_implied(tmp_path):
    Model.load(VERSION_1 / 'model').save(tmp_path)
    with np.load(VERSION_1 / 'model' / 'map.npz') as old, np.load(tmp_path / 'map.npz') as new:
        for name, array in old.items():
            assert_array_equal(new[name], array)
        reach_m = np.linalg.norm(old['landmarks'], axis=1).max()
    assert_allclose(Model.load(tmp_path).read_map().region.row(), (0, 0, 0, 1.2 * reach_m))


def test_what_is_written_today_is_marked_for_older_releases_to_refuse(tmp_path, dive):
    Model.load(VERSION_1 / 'model').save(tmp_path)  # As train_fusion does.
    card = json.loads((tmp_path / 'model.json').read_text())
    assert (card['format_version'], card['camera']['readout_s']) == (4, 0)
    with h5py.File(dive / 'set.h5') as file:
        assert file.attrs['format_version'] == 3


def test_an_odometry_model_opens_whole_and_gives_the_same_steps():
    model = EgomotionModel.load(VERSION_1 / 'odometry')
    stored = json.loads((VERSION_1 / 'odometry' / 'odometry.json').read_text())
    assert stored.pop('format_version') == 1
    assert_holds(model.card.model_dump(mode='json'), stored)
    steps = model.steps(clips_of([LabelledSet(VERSION_1 / 'set.h5')], model.card.view)[0])
    with np.load(VERSION_1 / 'odometry_steps.npz') as expected:
        assert set(steps) == set(expected) == {'sfmlearner', 'geonet', 'fused'}
        for name, each in steps.items():
            assert_allclose(each, expected[name], atol=1e-3 * np.abs(each).max())
