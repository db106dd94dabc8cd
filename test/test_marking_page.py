"""The page of mark_panel, in a real browser."""

import shutil
from contextlib import ExitStack, closing

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ros2_posenet.marking.footage import Footage
from ros2_posenet.marking.origin_session import OriginSession
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.sensors.rig import Rig, load_rig
from ros2_posenet.sensors.survey import Axes
from ros2_posenet.util.yaml_files import write_yaml
from test.marking_rig import (
    CORNERS,
    LOST_FRAME,
    WHITE_PIXEL,
    Pilot,
    chromium,
    pixel_of,
    serving,
    serving_survey,
)


@pytest.fixture(scope='module')
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def open_page(browser):
    with ExitStack() as stack:
        pilots = []

        def opened(server):
            page = stack.enter_context(browser.new_page(viewport={'width': 1100, 'height': 700}))
            pilots.append(Pilot(page, stack.enter_context(server).url))
            return pilots[-1]

        yield opened
        assert not [fault for pilot in pilots for fault in pilot.faults]


def white_square(page):
    """Return the centre of the white pixel on the screen, and its side."""
    box = page.locator('#picture').bounding_box()
    shot = cv2.imdecode(np.frombuffer(page.screenshot(clip=box), np.uint8), cv2.IMREAD_GRAYSCALE)
    rows, columns = np.nonzero(shot[:-60] > 128)  # The buttons are below.
    return np.array([box['x'] + columns.mean(), box['y'] + rows.mean()]) + 0.5, np.ptp(rows) + 1


def test_a_pixels_centre_is_a_whole_number_at_any_zoom_and_pan(open_page, tmp_path):
    pilot = open_page(serving_survey(tmp_path))
    page, mouse = pilot.page, pilot.page.mouse

    def saved_pixels():
        pilot.save()
        return load_rig(tmp_path / 'rig.yaml').survey.points[0].pixels

    mouse.move(*pilot.screen_of(np.array(WHITE_PIXEL)))
    mouse.wheel(0, -2000)
    mouse.down()
    mouse.move(300, 300)
    mouse.up()
    centre, side = white_square(page)
    assert side == 40
    mouse.click(*centre)
    assert_allclose(saved_pixels()[0], WHITE_PIXEL, atol=0.02)
    assert_allclose(pilot.centre_of('.click circle'), centre, atol=0.5)

    mouse.down()
    mouse.move(*centre + np.array([-20, 20]), steps=3)  # To the pixel's lower left corner.
    mouse.up()
    assert_allclose(saved_pixels()[0], np.add(WHITE_PIXEL, (-0.5, 0.5)), atol=0.02)
    page.keyboard.press('Control+z')
    assert_allclose(saved_pixels()[0], WHITE_PIXEL, atol=0.02)
    page.keyboard.press('Delete')
    assert saved_pixels() == {}


def test_a_survey_from_the_first_click_to_the_rig_file(open_page, tmp_path):
    (rig := tmp_path / 'rig.yaml').write_text('# Mine.\ncamera: {delay_s: 0.1}\n')
    pilot = open_page(serving_survey(tmp_path))
    page = pilot.page
    for corner in CORNERS:
        page.keyboard.press('n')
        pilot.click(pixel_of(corner, 0))
    pilot.go_to(11)
    on_line = page.locator('.epipolar .halo').evaluate(
        '(path, [x, y]) => path.isPointInStroke(new DOMPoint(x, y).matrixTransform('
        'path.getScreenCTM().inverse()))',
        pilot.screen_of(pixel_of(CORNERS[3], 11)).tolist(),
    )
    assert on_line
    for number, corner in enumerate(CORNERS, 1):
        page.keyboard.press(str(number))
        pilot.click(pixel_of(corner, 11))
        typed = [f'{value:.1f}'.replace('.', ',') for value in 1e3 * corner]
        pilot.type('Place', typed, f'.point:nth-child({number})')
    pilot.reads('#verdict', 'Placed by 4 measured points')
    pilot.reads('.point:last-child .remark', 'Found at 20.0, -150.0, 100.0 mm: 0.0 mm')

    pilot.go_to(7)
    drawn = pilot.centre_of('[data-point="2"] .predicted')
    assert_allclose(drawn, pilot.screen_of(pixel_of(CORNERS[2], 7)), atol=0.2)
    start = page.locator('.line.y .halo').evaluate(
        '(path) => DOMPoint.fromPoint(path.getPointAtLength(0))'
        '.matrixTransform(path.getScreenCTM()).toJSON()'
    )
    assert_allclose((start['x'], start['y']), pilot.screen_of(pixel_of(np.zeros(3), 7)), atol=0.2)
    pilot.go_to(LOST_FRAME)
    pilot.reads('#frame-note', 'not located')

    pilot.type('Place', ['20', '-150', '1oo'], '.point:last-child')
    pilot.reads('#verdict', 'Point D, z: "1oo" is not a number')
    page.keyboard.press('Control+z')
    pilot.type('Place', ['20', '-150', '160'], '.point:last-child')
    pilot.reads('#verdict.bad', 'D')
    pilot.type('Place', ['20', '-150', '100'], '.point:last-child')
    name = '<img src=x onerror=alert(1)>'
    page.locator('.point .name').first.fill(name)
    page.get_by_text('Add distance').click()
    page.get_by_label('Distance', exact=True).fill('30,07 cm')
    pilot.reads('.distance .remark', 'Found 300.7 mm')
    assert page.locator('img').count() == 0
    pilot.save()
    survey = load_rig(rig).survey
    assert rig.read_text().startswith('# Mine.\ncamera: {delay_s: 0.1}\nsurvey:')
    assert survey.names == [name, 'B', 'C', 'D']
    assert_allclose([point.xyz for point in survey.points], CORNERS)
    assert_allclose(survey.points[1].pixels[11], pixel_of(CORNERS[1], 11), atol=0.02)

    rig.write_text(theirs := rig.read_text().replace('0.3007', '0.3'))
    page.get_by_label('Remove this distance').click()
    page.keyboard.press('Control+s')
    pilot.reads('#notice', 'nothing was saved')
    assert rig.read_text() == theirs
    page.click('#reload')
    pilot.reads('.distance .remark', 'Found')
    page.click('#undo')
    pilot.save()
    assert load_rig(rig).survey == survey.model_copy(update={'distances': ()})


def test_a_survey_by_distances_is_loaded_and_given_its_axes(open_page, tmp_path):
    points = [{'pixels': {n: pixel_of(xyz, n).tolist() for n in (0, 11)}} for xyz in CORNERS]
    survey = {'points': points, 'distances': [{'between': [1, 2], 'metres': 0.3}]}
    write_yaml(tmp_path / 'rig.yaml', {'survey': survey})
    pilot = open_page(serving_survey(tmp_path))
    for label, point in (('Origin', 2), ('Line from', 2), ('Line to', 3)):
        pilot.page.get_by_label(label).select_option(label=f'point {point}')
    pilot.page.get_by_label('Direction').select_option('down')
    pilot.page.get_by_role('checkbox', name='point 4').uncheck()
    pilot.reads('.point:last-child .remark', 'Found at 20.0, -300.0, 200.0 mm')
    pilot.save()
    axes = Axes(origin='2', panel=('1', '2', '3'), down=('2', '3'))
    assert load_rig(tmp_path / 'rig.yaml').survey.axes == axes


def test_a_models_origin_moves_to_where_it_is_clicked(open_page, tmp_path, dive, truth):
    folder = shutil.copytree(DEMO_MODEL, tmp_path / 'model')
    model = Model.load(folder)
    camera = model.card.camera
    hub = np.array([0, 0.02, -0.01])
    (frames := tmp_path / 'frames').mkdir()
    sides = truth.poses.inverse().xyz[:, 1]
    chosen = [sides.argmin(), sides.argmax()]
    with ExitStack() as stack:
        of_set = Footage([dive / 'set.h5'], Rig(), stack)
        for place, frame in enumerate(chosen):
            cv2.imwrite(frames / f'{place}.png', of_set.picture(frame))
        footage = Footage([frames], Rig(), stack)
        session = stack.enter_context(closing(OriginSession(folder, model, footage, None)))
        pilot = open_page(serving(session, footage))
        for place, frame in enumerate(chosen):
            pilot.go_to(place)
            pilot.click(camera.project(truth.poses[frame].apply(hub)), camera)
        pilot.type('Shift', ['5', '', ''])
        pilot.reads('#verdict.good', 'The origin moves 2')
        pilot.save()
        pilot.reads('#notice-listing', 'template_from_valve')
        pilot.reads('#verdict', 'as the model has them')
    moved = Model.load(folder)
    assert_allclose(moved.read_map().region.centre, -hub - (0.005, 0, 0), atol=0.001)
    assert moved.files['vision.onnx'] == model.files['vision.onnx']
