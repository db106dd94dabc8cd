import numpy as np

from ros2_posenet.core.images import Frame, Layout
from ros2_posenet.data.bags import Bag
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
