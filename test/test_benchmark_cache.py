"""A benchmark must never score what other inputs or other source made."""

import shutil

import pytest

from benchmarks import cache, dives, store
from benchmarks.cache import cached
from benchmarks.comparison import Training
from ros2_posenet.localization.limits import Limits
from ros2_posenet.sim.settings import DiveSettings, Faults


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A copy of the source for the keys to read, and an empty out/."""
    for file in {*store.makers(), *cache.source(*dives.RENDERER)}:
        copy = tmp_path / file.relative_to(cache.ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    monkeypatch.setattr(cache, 'ROOT', tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def edit(path):
    path.write_text(path.read_text() + '\n')


def test_an_entry_is_made_again_only_for_other_inputs_or_files(tmp_path):
    file = tmp_path / 'maker.py'
    file.write_text('')
    made = []

    def make(path):
        made.append(path)
        path.write_text(str(len(made)))

    def get(inputs):
        return cached(tmp_path / 'entry.txt', inputs, [file], make).read_text()

    assert [get({'minutes': 4}), get({'minutes': 30}), get({'minutes': 4})] == ['1', '2', '1']
    edit(file)
    assert get({'minutes': 4}) == '3'


def test_a_half_made_entry_never_counts(tmp_path):
    def interrupted(folder):
        folder.mkdir()
        (folder / 'half').touch()
        assert not cache.keyed(tmp_path / 'model', (), []).exists()  # A kill would leave this.
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached(tmp_path / 'model', (), [], interrupted)
    assert not any(tmp_path.iterdir())
    entry = cached(tmp_path / 'model', (), [], lambda folder: folder.mkdir())
    assert not any(entry.iterdir())


def test_source_that_has_moved_is_an_error():
    with pytest.raises(FileNotFoundError, match='nowhere'):
        cache.source('ros2_posenet/sim/*.py', 'ros2_posenet/nowhere/*.py')


def test_frames_follow_their_settings_and_the_renderer_alone(checkout, monkeypatch):
    rendered = []

    def render(dive):
        rendered.append(dive.settings)
        return [dive.frame_s]

    monkeypatch.setattr(dives.Dive, 'render', render)

    def renders(**changes):
        before = len(rendered)
        dives.frames_of(DiveSettings(seconds=1, **changes))
        return len(rendered) > before

    assert renders()
    assert renders(water={'murk': 2})
    assert not renders(imu_hz=200, faults=Faults(camera_delay_s=0.1))
    edit(checkout / 'ros2_posenet/fusion/eskf.py')
    assert not renders()
    for name in ('sim/water.py', 'geometry/distortion.py'):
        edit(checkout / 'ros2_posenet' / name)
        assert renders()


def test_models_follow_their_sets_their_options_and_the_source(checkout, monkeypatch):
    def train(*arguments):
        arguments[arguments.index('-o') + 1].mkdir()

    monkeypatch.setattr(store, 'command', train)
    sets = (checkout / 'dive-1',)
    usual = Training('box', sets, 4)
    models = [
        usual.model(),
        usual.model('resnet'),
        Training('box', sets, 30).model(),
        Training('box', (checkout / 'dive-2',), 4).model(),
        Training('box', sets, 4, ('--seed', '1')).model(),
        Training('box', sets, 4, limits=Limits(max_error_m=0.3)).model(),
    ]
    assert usual.model() == models[0]
    for name in ('training/settings.py', 'ros2_posenet/mapping/views.py', 'requirements/lock.txt'):
        edit(checkout / name)
        models.append(usual.model())
    assert len(set(models)) == len(models)
