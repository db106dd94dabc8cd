"""Models from posed stills, and from a mesh alone."""

import numpy as np
import pytest
import trimesh

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.data.tum import read_tum
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.localizer import Localizer
from ros2_posenet.localization.results import Rejected
from ros2_posenet.mapping.frames import Frames
from ros2_posenet.mapping.map_file import CalibratedMap
from ros2_posenet.mapping.stage import map_valve
from ros2_posenet.model.runtime import Network
from ros2_posenet.model.valve_model import DEMO_MODEL, MAP, VISION, Model
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sim.render import Renderer
from ros2_posenet.sim.scene import build_rig
from ros2_posenet.sim.settings import DiveSettings, SceneSettings
from ros2_posenet.sim.user_mesh import place_mesh
from ros2_posenet.util.errors import ConfigError
from test.helpers import fail, succeed
from test.small_map import small_config

CONFIG = small_config(seeds=20, keyframes=60)  # Stills see the panel from all sides.
NUDGE = np.array([0.002, -0.002, 0.003, 0.01, -0.01, 0.005])


@pytest.fixture(scope='module')
def box():
    return trimesh.util.concatenate([part.mesh for part in build_rig(SceneSettings())[1:]])


def map_simulated(folder, *options):
    """Return the shipped model's localiser with this map. Refining needs no network."""
    succeed('simulate_dive', '-o', folder, '--width', 640, *options)
    succeed('label_bags', folder / 'bag', '--rig', folder / 'rig.yaml', '-o', folder / 'set.h5')
    data = LabelledSet(folder / 'set.h5')
    assert np.max(data.camera_from_valve.distance(read_tum(folder / 'truth.tum').poses)) < 1e-4
    frames = Frames.of([data])
    source = frames.mapping_input(held_out=frames[:0], wheel_radius_m=0.03)
    calibrated = CalibratedMap.load(map_valve(source, folder / 'map.npz', CONFIG))
    shipped = Model.load(DEMO_MODEL)
    own = {'camera': frames.main_segment.camera, 'uncertainty': calibrated.uncertainty}
    model = Model(shipped.card.model_copy(update=own), {MAP: calibrated.valve_map.pack()})
    return Localizer(model, Network(shipped.files[VISION]).run)


def test_posed_stills_give_a_map(tmp_path, dive_set, truth):
    vision = map_simulated(tmp_path, '--stills', 80, '--nearest-m', 0.5, '--farthest-m', 0.8)
    near = np.flatnonzero(np.abs(np.linalg.norm(truth.poses.xyz, axis=1) - 0.65) < 0.1)
    for n in near[:: len(near) // 5]:
        image = vision.decode(dive_set.frame(n), vision.card.camera)
        fix = vision.refine(*image, truth.poses[n].plus(NUDGE))
        assert np.less(fix.camera_from_valve.distance(truth.poses[n]), (0.001, 0.15)).all()


def test_a_bare_mesh_refines_poses_of_the_painted_rig_and_of_no_other(
    tmp_path, box, dive_set, truth
):
    box.copy().apply_scale(1000).export(tmp_path / 'box.stl')
    mesh = '--mesh', tmp_path / 'box.stl'
    assert '--mesh-unit' in fail('simulate_dive', '-o', tmp_path, *mesh)
    vision = map_simulated(
        tmp_path, *mesh, '--mesh-unit', 'mm', '--stills', 70, '--farthest-m', 1.5
    )
    stick, errors = Renderer(DiveSettings(seconds=30, seed=101, scene={'mount': 'stick'})), []
    for n in range(0, 450, 45):
        image = vision.decode(dive_set.frame(n), vision.card.camera)
        fix = vision.refine(*image, truth.poses[n].plus(NUDGE))
        if not isinstance(fix, Rejected):
            errors.append(fix.camera_from_valve.distance(truth.poses[n]))
        other = Frame(stick.jpeg(n / 15), Layout('jpeg')).decode()
        assert isinstance(vision.refine(other, stick.camera, truth.poses[n]), Rejected)
    assert len(errors) >= 8
    twin = Renderer(DiveSettings(seconds=30, seed=101, scene={'seed': 1}))
    shift = Pose(
        np.eye(3),
        build_rig(SceneSettings(seed=1))[3].mesh.centroid
        - build_rig(SceneSettings())[3].mesh.centroid,
    )
    for n in range(0, 450, 90):  # The same outline, around another layout.
        image = Frame(twin.jpeg(n / 15), Layout('jpeg')).decode()
        assert isinstance(vision.refine(image, twin.camera, truth.poses[n] @ shift), Rejected)
    assert np.less(np.median(errors, 0), (0.001, 0.2)).all()


@pytest.mark.parametrize('name', ['a.stl', 'b.OBJ', 'c.glb'])
def test_each_format_gives_the_same_shape(tmp_path, box, name):
    box.export(tmp_path / name)
    turned = place_mesh(
        DiveSettings(mesh=tmp_path / name, mesh_rpy_deg=(180, 0, 0), mesh_xyz=(0.01, 0, 0))
    )
    assert turned.area == pytest.approx(box.area, rel=1e-4)
    assert turned.centroid == pytest.approx(box.centroid * (1, -1, -1) + (0.01, 0, 0), abs=1e-5)


@pytest.mark.parametrize(
    ('name', 'content', 'words'),
    [
        ('a.stl', b'', 'triangles|Cannot read'),
        ('a.glb', b'glTF?', 'Cannot read'),
        ('a.step', b'x', 'STL, OBJ or GLB'),
    ],
)
def test_a_bad_mesh_is_named(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ConfigError, match=words):
        place_mesh(DiveSettings(mesh=tmp_path / name))


def test_a_mesh_away_from_the_origin_and_an_empty_folder_are_refused(tmp_path, box):
    box.copy().apply_translation((0, 3, 0)).export(tmp_path / 'far.stl')
    job = 'simulate_dive', '-o', tmp_path / 'out'
    assert '--mesh-xyz' in fail(*job, '--mesh', tmp_path / 'far.stl')
    assert 'no folder of pictures' in fail(*job, '--stills', 3, '--backgrounds', tmp_path)
    assert not (tmp_path / 'out').exists()
