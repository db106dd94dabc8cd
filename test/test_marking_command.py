"""The mark_panel command and its server, without a browser."""

import http.client
import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

from ros2_posenet.cli.mark_panel import mark_panel
from ros2_posenet.marking.footage import Footage, usual_topics
from ros2_posenet.marking.marks import ConflictError
from ros2_posenet.marking.origin_session import OriginSession
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.errors import PoseNetError
from test.helpers import CAMERA, WITHOUT_ROS_OR_TORCH, command_line, write_bag
from test.marking_rig import serving_survey, write_frames


def ask(url, body=None, **headers):
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:
        connection.request('GET' if body is None else 'POST', parts.path, body, headers)
        response = connection.getresponse()
        return response.status, response.read()


def test_only_the_page_itself_is_served(tmp_path):
    with serving_survey(tmp_path) as server:
        url = server.url
        assert server.server_address[0] == '127.0.0.1'
        assert ask(url)[0] == 200
        assert ask(url.replace(server.token, 'guess'))[0] == 403
        assert ask(url, Host=f'elsewhere.invalid:{server.server_port}')[0] == 403
        assert ask(url + 'save', '{}', Origin='http://elsewhere.invalid')[0] == 403
        assert ask(url + '../server.py')[0] == 404
        assert ask(url + 'frames/12')[0] == 400
        assert ask(url + 'save', 'marks')[0] == 400
        assert ask(url + 'save', json.dumps({'over': {'points': [{'id': 0}]}}))[0] == 409
        assert ask(url + 'save', '', **{'Content-Length': str(1 << 30)})[0] == 413
    assert not (tmp_path / 'rig.yaml').exists()


def test_it_shows_frames_and_the_reconstructions_error_and_ends_cleanly(tmp_path):
    (scratch := tmp_path / 'tmp').mkdir()
    recordings = write_bag(tmp_path / 'bag'), write_bag(tmp_path / 'later', (9.4, 10), start=9)
    arguments = *recordings, '--rig', tmp_path / 'rig.yaml', '--no-browser'
    line = command_line('mark_panel', *arguments, prelude=WITHOUT_ROS_OR_TORCH)
    pipes = {'stdout': subprocess.PIPE, 'stderr': subprocess.PIPE, 'text': True}
    with subprocess.Popen(line, env=os.environ | {'TMPDIR': str(scratch)}, **pipes) as command:
        try:
            url = command.stdout.readline().split()[-1]
            while (status := json.loads(ask(url + 'status')[1]))['job']['working']:
                time.sleep(0.1)
            picture = cv2.imdecode(np.frombuffer(ask(url + 'frames/4')[1], np.uint8), 1)
            marks = json.dumps({'marks': {'points': [{'id': 0}]}})
            ask(url + 'review', marks)
            ask(url + 'restart', marks)  # So that Ctrl-C meets a reconstruction at work.
            assert json.loads(ask(url + 'status')[1])['job']['working']
        finally:
            command.send_signal(signal.SIGINT)
        printed, errors = command.communicate(timeout=30)
    assert (status['frames'], picture.shape) == (5, (48, 64, 3))
    assert status['job']['remark']['tone'] == 'bad'
    assert 'frames' in status['job']['remark']['text']
    assert (command.returncode, errors) == (0, '')
    assert 'not saved' in printed
    assert not list(scratch.iterdir())


def test_a_bag_gives_a_model_its_own_lens(tmp_path):
    paths = [write_bag(tmp_path / 'bag')]
    with ExitStack() as stack:
        footage = Footage(paths, usual_topics(paths, Model.load(DEMO_MODEL).card.rig.camera), stack)
        footage.wait()
        part, number = footage.part_of(2)
    assert (part.camera.fx, number) == (CAMERA.fx, 2)


def test_a_model_alone_is_refused_with_the_reason():
    with pytest.raises(PoseNetError, match='holds no picture'):
        mark_panel(model=DEMO_MODEL)


def test_a_model_is_saved_only_after_a_sound_move_and_never_over_another(tmp_path):
    folder = shutil.copytree(DEMO_MODEL, tmp_path / 'model')
    with ExitStack() as stack:
        footage = Footage([write_frames(tmp_path / 'frames')], Rig(), stack)
        ours, theirs = (
            stack.enter_context(closing(OriginSession(folder, Model.load(folder), footage, None)))
            for _ in range(2)
        )

        def typed(**fields):
            return ours.saved.model_copy(update=fields)

        assert 'another shape' in ours.review(ours.saved, 0).frame_note
        with pytest.raises(PoseNetError, match='Check the unit'):
            ours.save(typed(shift=('20 m', '', '')))
        theirs.save(typed(shift=('', '20', ''), turn=('90°', '', '')))
        with pytest.raises(ConflictError, match='has replaced'):
            ours.save(typed(shift=('1', '', '')))
    assert Model.load(folder).read_map().region.centre == pytest.approx((0, 0, 0.02))
