from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ros2_posenet.sensors.calibration_files import load_calibration
from ros2_posenet.sensors.rig import fixed_intrinsics, load_rig, save_rig
from ros2_posenet.util.errors import ConfigError

EXAMPLE = (Path(__file__).parents[1] / 'config' / 'rig.yaml').read_text()
CALIBRATION = """image_width: 640
image_height: 480
camera_matrix: {rows: 3, cols: 3, data: [400., 0, 320, 0, 410, 240, 0, 0, 1]}
distortion_model: equidistant
distortion_coefficients: {rows: 1, cols: 4, data: [1e-2, 0, 0, 0]}
"""
SURVEY = """survey:
  points:
    - {xyz: [0, 0, 0], pixels: {0: [10, 10], 50: [20, 10]}}
    - {xyz: [0, 0.3, 0], pixels: {0: [90, 10], 50: [80, 10]}}
    - {xyz: [0, 0, 0.2], pixels: {0: [10, 60], 50: [20, 60]}}
"""


def load(tmp_path, text, encoding='utf-8'):
    (tmp_path / 'rig.yaml').write_bytes(text.encode(encoding))
    return load_rig(tmp_path / 'rig.yaml')


def test_angles_are_about_the_fixed_axes(tmp_path):
    rig = load(tmp_path, EXAMPLE)
    assert_allclose(rig.vehicle_from_camera.pose.row(), [0.35, 0.12, 0.1, 0.5, 0.5, 0.5, 0.5])
    # The IMU is 0.15 m behind the lens, and its z, which is up, is the camera's -y.
    assert_allclose(rig.camera_from_imu.apply((0, 0, 1)), (-0.01, -1.01, -0.15), atol=1e-12)


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig', 'utf-16', 'cp1252'])
@pytest.mark.parametrize('indent', ['  ', '\t', '\xa0\xa0'])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding, indent):
    clean = '# ±2°, in Tromsø\n' + EXAMPLE.replace('rov/pose', 'rov/pose\n    body: Kjøl')
    saved = clean.replace('  ', indent).replace('\n', '\r\n')
    rig = load(tmp_path, saved, encoding)
    assert rig == load(tmp_path, clean)
    assert rig.mocap.vehicle.body == 'Kjøl'


def test_a_video_needs_no_topic_and_takes_its_mounts_from_the_model(tmp_path):
    rig = load(tmp_path, 'imu: {file: logs/dive.tlog}\n' + SURVEY)
    assert rig.files == [tmp_path / 'logs' / 'dive.tlog']
    assert (rig.camera.topic, rig.camera_from_imu) == (None, None)
    of_model = load(tmp_path, EXAMPLE.replace('camera:\n', 'camera:\n  delay_s: 0.1\n'))
    completed = rig.completed_by(of_model)
    assert_allclose(completed.camera_from_imu.row(), of_model.camera_from_imu.row())
    assert (completed.camera.delay_s, completed.files) == (0.1, rig.files)


def test_a_list_of_points_may_be_indented_with_tabs(tmp_path):
    text = 'survey:\n  points:\n    - name: a\n      pixels: {0: [1, 2]}\n'
    assert load(tmp_path, text.replace('  ', '\t')) == load(tmp_path, text)


def test_one_tab_among_spaces_is_one_level(tmp_path):
    assert load(tmp_path, EXAMPLE.replace('  vehicle:', '\tvehicle:')) == load(tmp_path, EXAMPLE)


ALIASES = 'a0: &a0 {x: 1}\n' + ''.join(
    f'a{n + 1}: &a{n + 1} [{", ".join([f"*a{n}"] * 9)}]\n' for n in range(12)
)


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        (ALIASES, 'over 100000 values'),
        (ALIASES.replace('[', '{<<: [').replace(']', ']}'), 'over 100000 values'),
        ('camera: &a [*a]', 'over 32 levels'),
        ('camera: ' + '[' * 100_000, 'over 32 levels'),
        ('- ' * 100_000, 'over 32 levels'),
        ('#' * 2**21, 'over 1 MB'),
        (f'{EXAMPLE}---\n{EXAMPLE}', 'several YAML documents'),
    ],
    ids=['aliases', 'merges', 'loop', 'brackets', 'dashes', 'size', 'documents'],
)
def test_a_file_past_the_limits_is_refused(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        load(tmp_path, text)


@given(st.text('[]{}:,-?&*!|>%\'"#\n\t a1<', max_size=30))
def test_any_text_gives_a_config_error(tmp_path_factory, text):
    with pytest.raises(ConfigError):
        load(tmp_path_factory.mktemp('rig'), text)


def test_decimal_commas_in_the_lens_are_named(tmp_path):
    lens = 'width: 640, height: 480, fx: 400, fy: 400, cx: 320, cy: 240'
    typed = f'intrinsics: {{{lens}, distortion: [-0,28, 0,07, 0,001, 0,002]}}'
    with pytest.raises(ConfigError, match='not with a comma'):
        load(tmp_path, EXAMPLE.replace('info_topic: /camera/camera_info', typed))


def test_a_saved_rig_reads_back_from_another_folder(tmp_path):
    (tmp_path / 'ost.yaml').write_text(CALIBRATION)
    rig = load(
        tmp_path, EXAMPLE.replace('info_topic: /camera/camera_info', 'calibration: ost.yaml')
    )
    (tmp_path / 'elsewhere').mkdir()
    save_rig(tmp_path / 'elsewhere' / 'rig.yaml', rig)
    camera = fixed_intrinsics(load_rig(tmp_path / 'elsewhere' / 'rig.yaml').camera)
    assert (camera.fy, camera.model, camera.distortion[0]) == (410, 'equidistant', 0.01)


@pytest.mark.parametrize(
    ('old', 'new', 'message'),
    [
        ('vehicle_from_camera', 'vehicle_form_camera', 'did you mean vehicle_from_camera'),
        ('info_topic', 'info_topics', 'in camera, .* did you mean info_topic'),
        ('[0.35, 0.12, 0.1]', '[350, 120, 100]', 'vehicle_from_camera.xyz .* millimetres'),
        ('[-0.05, -0.2, 0.2]', '[-5, -20, 20]', 'template_from_valve.xyz .* centimetres'),
        ('[0.35, 0.12, 0.1]', '[0,35, 0,12, 0,1]', 'vehicle_from_camera.xyz .* 3 items.*comma'),
        ('[0.35, 0.12, 0.1]', '[.nan, 0, 0]', 'finite'),
        ('rpy_deg: [90, 0, 90]', 'xyzw: [90, 0, 90, 0]', 'unit quaternion'),
        (', rpy_deg: [90, 0, 90]', '', 'has no rotation'),
        ('vehicle_from_imu', '# ', 'without vehicle_from_imu'),
        ('camera:\n', 'camera:\n  delay_s: 160\n', 'milliseconds'),
        ('mocap:', 'imu: {topic: /b}\nmocap:', 'line 9.*duplicate key'),
        (
            '    topic: /qualisys/rov',
            '\t\t\tbody: a\n    topic: /qualisys/rov',
            'not valid YAML.*spaces or with tabs, not both',
        ),
        ('topic: /qualisys/template/pose', '', 'in mocap.template, nothing is given'),
        ('mocap:', SURVEY + 'mocap:', 'both mocap and survey'),
        (EXAMPLE, 'imu: {topic: /imu, file: a.tlog}', 'either topic or file'),
        (EXAMPLE, '', 'key: value'),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(ConfigError, match=message):
        load(tmp_path, EXAMPLE.replace(old, new))


def test_a_calibration_with_the_wrong_size_is_refused(tmp_path):
    (tmp_path / 'ost.yaml').write_text(CALIBRATION.replace('640', '300'))
    with pytest.raises(ConfigError, match='cannot belong to a 300x480 image'):
        load_calibration(tmp_path / 'ost.yaml')
