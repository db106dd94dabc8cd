"""What mark_panel reads from a user's typing, and what it writes into their rig file."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ros2_posenet.marking.marks import ConflictError, MarkedDistance, MarkedPoint, Marks
from ros2_posenet.marking.survey_file import SurveyFile
from ros2_posenet.marking.typed_numbers import DEGREES, METRES
from ros2_posenet.sensors.rig import load_rig
from ros2_posenet.util.errors import PoseNetError

RIG = """\
# Blåskjell, panel 4
imu: { file: dive.tlog }    # From the topside.
survey:
  sigma_m: 5e-4  # Callipers.
  points:
    # The upper row.
    - name: hub
      xyz: [0, 0, 0.070]  # From the drawing.
      pixels: {0: [101.5, 88.0], 4: [240.0, 71.5]}

    # The lower row.
    - name: 'bolt'
      sigma_m: 0.002
      pixels:
        0: [10, 20]  # Blurred.
  # By tape.
  distances:
    - {between: [hub, bolt], metres: 0.30}
  axes: {origin: hub}

# The lens.
camera:
    delay_s:   0.10
"""
NEW = MarkedPoint(id=9, name='C', place=('0', '12,5', '-3 cm'), pixels={2: (1.25, 2)})
NEW_TEXT = '    - name: C\n      xyz: [0.0, 0.0125, -0.03]\n      pixels: {2: [1.25, 2.0]}\n'


@pytest.mark.parametrize(
    ('text', 'metres'),
    [
        ('12.5', 0.0125),
        (' 12,5 ', 0.0125),
        ('\u221232 cm', -0.32),
        ('+,5M', 0.5),
        ('1,250 m', 1.25),
        ('1\xa0250', 1.25),
        ('0,125', 0.000125),
        ('2"', 0.0508),
        ('\uff11\uff12mm', 0.012),
    ],
)
def test_lengths_as_people_type_them(text, metres):
    assert METRES.read(text) == metres


@pytest.mark.parametrize(
    'text', ['1,250', '1.250,5', 'nan', 'inf', '12 ft', '1 2', '1½', '-', '3°']
)
def test_a_doubtful_length_is_refused(text):
    with pytest.raises(PoseNetError, match='Type one'):
        METRES.read(text)


@given(st.floats(-100, 100))
def test_a_stored_number_is_shown_and_read_back_exactly(value):
    assert METRES.read(METRES.write(value)) == value
    assert DEGREES.read(DEGREES.write(value) + '°') == value


@pytest.fixture
def file(tmp_path):
    (tmp_path / 'rig.yaml').write_text(RIG)
    return SurveyFile(tmp_path / 'rig.yaml')


def with_points(file, *points, **more):
    return file.marks.model_copy(update={'points': points, **more})


def test_only_what_was_changed_differs(file):
    hub, bolt = file.marks.points
    assert hub.place == ('0', '0', '70')
    hub = hub.model_copy(update={'place': ('0', '0', '71'), 'name': 'A'})
    bolt = bolt.model_copy(update={'pixels': {0: (11, 20), 3: (5, 6)}})
    file.save(with_points(file, hub, bolt, NEW))
    expected = RIG.replace('hub', 'A').replace('[0, 0, 0.070]  #', '[0.0, 0.0, 0.071] #')
    expected = expected.replace(
        '[10, 20]  # Blurred.', '[11.0, 20.0] # Blurred.\n        3: [5.0, 6.0]'
    )
    assert file.path.read_text() == expected.replace('  # By tape.', NEW_TEXT + '  # By tape.')


def test_removing_points_keeps_the_comments_around_them(file):
    loaded = file.marks
    file.save(with_points(file, loaded.points[1], distances=()))
    comments = [line for line in RIG.splitlines() if line.strip().startswith('#')]
    assert [line for line in file.path.read_text().splitlines() if line in comments] == comments
    assert "# The lower row.\n    - name: 'bolt'" in file.path.read_text()
    assert load_rig(file.path).survey.axes is None
    file.save(loaded)  # As after an undo.
    assert load_rig(file.path).survey.points[0].xyz == (0, 0, 0.07)


@pytest.mark.parametrize(
    'content',
    [
        None,
        b'',
        b'# Only a comment',
        b'survey: {}  # To do.\ncamera: {delay_s: 0.1}',
        b'camera:\n  # calibration: ost.yaml\nsurvey:  # To do.\n# points:\n',
        b'---\n  camera:\n    delay_s: 0.1\n...\n',
        b'{"camera": {"delay_s": 0.1}}',
        b'camera:\r\n\tdelay_s: 0.1 # bl\xe5\r\n',
        'camera: {delay_s: 0.1} # blå\n'.encode('utf-16'),
        b"survey:\n  points:\n  - pixels: {'7': [1, 2]}\n",
    ],
)
def test_any_rig_file_takes_a_survey(tmp_path, content):
    path = tmp_path / 'rig.yaml'
    if content is not None:
        path.write_bytes(content)
    file = SurveyFile(path)
    others = [point.model_copy(update={'pixels': {8: (1, 2)}}) for point in file.marks.points]
    hostile = NEW.model_copy(update={'id': 10, 'name': 'no: <b> # "*x'})
    distance = MarkedDistance(id=11, between=(9, 10), length='300')
    file.save(with_points(file, *others, NEW, hostile, distances=(distance,)))
    rig = load_rig(path)
    assert rig.camera == file.rig.camera
    assert rig.survey.points[-2].xyz == (0, 0.0125, -0.03)
    assert rig.survey.distances[0].between == ('C', hostile.name)
    assert path.read_bytes().count(b'#') >= (content or b'').count(b'#') + 2
    assert (b'\r\n' in path.read_bytes()) == (b'\r\n' in (content or b''))
    assert [each.name for each in tmp_path.iterdir()] == ['rig.yaml']


def test_a_change_on_disk_is_never_saved_over(file):
    file.path.write_text(RIG.replace('0.10', '0.25'))
    file.save(with_points(file, *file.marks.points, NEW))
    assert load_rig(file.path).camera.delay_s == 0.25

    file.path.write_text(theirs := RIG.replace('0.30', '0.31'))
    with pytest.raises(ConflictError, match='has changed'):
        file.save(Marks())
    assert file.path.read_text() == theirs


@pytest.mark.parametrize(
    ('change', 'words'),
    [({'place': ('1', '', '3')}, 'Point C, y: it is empty'), ({'name': 'hub'}, 'same name')],
)
def test_what_cannot_be_read_is_not_saved(file, change, words):
    with pytest.raises(PoseNetError, match=words):
        file.save(with_points(file, *file.marks.points, NEW.model_copy(update=change)))
    assert file.path.read_text() == RIG


def test_a_link_stays_a_link_and_the_file_keeps_its_mode(file, tmp_path):
    file.path.chmod(0o640)
    (link := tmp_path / 'link.yaml').symlink_to(file.path)
    linked = SurveyFile(link)
    linked.save(with_points(linked, *linked.marks.points, NEW))
    assert link.is_symlink()
    assert NEW_TEXT in file.path.read_text()
    assert file.path.stat().st_mode & 0o777 == 0o640
