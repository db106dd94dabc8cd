import cv2
import numpy as np

from benchmarks.peers import Marker
from ros2_posenet.data.bags import Bag
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.render import Renderer
from ros2_posenet.sim.settings import DiveSettings
from test.helpers import fail, succeed


def test_the_orange_wheel_is_where_the_truth_puts_it_and_5_cm_wide(truth):
    renderer = Renderer(DiveSettings(seconds=30, seed=101, width=1280))
    for n in (0, 200, 400):
        blue, green, red = Frame(renderer.jpeg(n / 15), Layout('jpeg')).decode().astype(int).T
        pixels = np.argwhere((red - green > 55) & (red - blue > 90))
        valve_from_camera = truth.poses[n].inverse()
        rays = valve_from_camera.rotate(renderer.camera.unproject(pixels))
        on_wheel = (valve_from_camera.xyz - rays * valve_from_camera.xyz[0] / rays[:, :1])[:, 1:]
        assert np.abs(on_wheel.max(0) + on_wheel.min(0)).max() / 2 < 0.001
        assert np.abs(np.ptp(on_wheel, axis=0) - 0.05).max() < 0.006  # JPEG smears colour.


def test_a_seed_reproduces_a_dive(tmp_path):
    succeed('simulate_dive', '-o', tmp_path, '--seconds', 1, '--seed', 5)
    with Bag(tmp_path / 'bag') as bag:
        frames = [m.content.data for m in bag.messages(['/camera/image_raw/compressed'])]
    assert len(frames) == len((tmp_path / 'truth.tum').read_text().splitlines()) == 15
    for seed in (5, 6):
        again = Renderer(DiveSettings(seconds=1, seed=seed)).jpeg(9 / 15)
        assert np.array_equal(frames[9], again) == (seed == 5)
    assert '--overwrite' in fail('simulate_dive', '-o', tmp_path)


def picture(seconds=3.0, **settings):
    return Frame(Renderer(DiveSettings(**settings)).jpeg(seconds), Layout('jpeg')).decode()


def test_opencv_finds_the_marker_where_the_truth_puts_it(tmp_path):
    cv2.imwrite(str(tmp_path / 'red.png'), np.full((30, 20, 3), (0, 0, 200), np.uint8))
    scene = {'target': 'aruco', 'mount': 'none'}
    dive = Dive(DiveSettings(stills=300, scene=scene, backgrounds=tmp_path))
    range_m = np.linalg.norm(dive.truth.poses.xyz, axis=1)
    assert 0.3 <= range_m.min() < 0.32 < 0.98 < range_m.max() <= 1
    renderer = Renderer(dive.settings)
    for n in range(3):
        image = Frame(renderer.jpeg(n), Layout('jpeg')).decode()
        assert image.shape == (720, 1280, 3)
        blue, green, red = np.median(image, (0, 1))
        assert red > 100 > 10 * max(blue, green)
        found = Marker('APRILTAG').locate(image, renderer.camera)
        assert np.less(found.distance(dive.truth.poses[n]), (0.01, 1)).all()


def test_lights_arm_and_silt_change_the_picture():
    plain = picture().astype(float)
    for change in ({'water': {'lights': 'far_off'}}, {'water': {'lights': 'near_off'}}):
        assert np.abs(picture(**change) - plain).mean() > 2
    assert 0.03 < (np.abs(picture(scene={'arm': True}) - plain).max(2) > 40).mean() < 0.4
    assert (
        picture(2, water={'silt_per_minute': 15}).std((0, 1)).max() < 0.6 * plain.std((0, 1)).max()
    )


def test_bad_options_are_one_line(tmp_path):
    assert 'raise farthest_m' in fail('simulate_dive', '-o', tmp_path, '--nearest-m', 2)
    assert 'seconds is 0' in fail('simulate_dive', '-o', tmp_path, '--seconds', 0)
    assert 'murk is 99' in fail('simulate_dive', '-o', tmp_path, '--water.murk', 99)
