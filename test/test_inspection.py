"""The rig file that --inspect drafts."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ros2_posenet.data.bag_writer import BagWriter
from ros2_posenet.data.message_types import add_driver_types
from ros2_posenet.labelling.inspection import inspect_bags
from ros2_posenet.sensors.rig import load_rig
from test.helpers import CAMERA, JPEG, at, vehicle
from test.test_labels import driver_messages


def drafted(folder, images, infos, body='rov', name='bag'):
    with BagWriter(folder / 'bag') as bag:
        add_driver_types(bag.store)
        for t in (0, 1):
            for topic in images:
                bag.write(topic, at(t), bag.image(at(t), JPEG))
            for topic in infos:
                bag.write(topic, at(t), bag.camera_info(at(t), CAMERA))
            ((_, msg),) = driver_messages(
                bag, 'named', bag.header(at(t), 'map'), {body: vehicle(t)}
            )
            bag.write('/poses', at(t), msg)
    draft = inspect_bags([(folder / 'bag').rename(folder / name)])
    (folder / 'rig.yaml').write_text(draft.replace('X, Y, Z', '0, 0, 0'))
    return load_rig(folder / 'rig.yaml')


@pytest.mark.parametrize(
    ('image', 'infos', 'own'),
    [
        ('/rov/left/image/compressed', ['/rov/right/camera_info', '/rov/left/camera_info'], 1),
        ('/cam1/image_raw', ['/cam10/camera_info', '/cam1/camera_info'], 1),
        ('/left_image', ['/right_info', '/left_info'], 1),
        ('/rov/left/image', ['/rov/right/camera_info'], None),
        ('/rov/left/image', ['/rov/camera_info', '/camera_info'], None),
    ],
)
def test_images_get_their_own_camera_info_or_none(tmp_path, image, infos, own):
    assert drafted(tmp_path, [image], infos).camera.info_topic == (own and infos[own])


@settings(max_examples=20)
@given(st.text('"\\\':#{}\n\r\t\x07\x85\xa0\u2028é😀 ', min_size=1, max_size=8))
def test_odd_characters_in_names_stay_text(tmp_path_factory, odd):
    name = f'a{odd}z'
    rig = drafted(tmp_path_factory.mktemp('odd'), [f'/{name}'], [], name, f'{name}\udcff')
    assert (rig.camera.topic, rig.mocap.vehicle.body) == (f'/{name}', name)
