"""A small recording with a known scene, a server for it, and a browser to work its page."""

import shutil
import threading
from contextlib import ExitStack, contextmanager

import cv2
import numpy as np
import pytest

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import FORWARD_FROM_OPTICAL, Pose
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.marking.footage import Footage
from ros2_posenet.marking.reconstruction import Reconstruction, finished
from ros2_posenet.marking.server import PageServer
from ros2_posenet.marking.survey_file import SurveyFile
from ros2_posenet.marking.survey_session import SurveySession
from ros2_posenet.sensors.transform import Transform

CAMERA = Camera(320, 240, 300, 300, 161, 118, distortion=(-0.1, 0.02))
WHITE_PIXEL = (101, 57)
CORNERS = np.array([[0, -0.15, -0.1], [0, 0.15, -0.1], [0, 0.15, 0.1], [0.02, -0.15, 0.1]])
_FACING = Pose(FORWARD_FROM_OPTICAL.rotation.T, np.array([0, 0, 0.6]))
CAMERA_FROM_VALVE = Pose.stack(
    [_FACING @ Transform(rpy_deg=(0, 5, yaw)).pose for yaw in np.linspace(-25, 25, 12)]
)
LOST_FRAME = 5


def pixel_of(xyz, frame):
    return CAMERA.project(CAMERA_FROM_VALVE[frame].apply(xyz))


def write_frames(folder):
    """Black, but for one white pixel."""
    folder.mkdir()
    image = np.zeros((CAMERA.height, CAMERA.width, 3), np.uint8)
    image[WHITE_PIXEL[::-1]] = 255
    for frame in range(len(CAMERA_FROM_VALVE)):
        cv2.imwrite(folder / f'{frame}.png', image)
    return folder


def scene():
    """Its map frame is turned and shifted from the valve's, and has another unit."""
    poses = CAMERA_FROM_VALVE @ Transform(xyz=(0.1, 0.2, 0.3), rpy_deg=(40, 50, 60)).pose
    poses = Pose(poses.rotation, poses.xyz / 0.6).only(np.arange(len(poses)) != LOST_FRAME)
    points = np.random.default_rng(0).normal(size=(50, 3))
    return Scene(CAMERA, poses, np.zeros((len(poses), 6)), points)


@contextmanager
def serving(session, footage):
    with PageServer(session, footage) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def serving_survey(folder):
    """The survey goes to rig.yaml in the folder."""
    paths = [write_frames(folder / 'frames')]
    file = SurveyFile(folder / 'rig.yaml')
    reconstruction = Reconstruction(paths)
    reconstruction.scene = scene()
    reconstruction.job = finished(reconstruction.scene)
    with ExitStack() as stack:
        footage = Footage(paths, file.rig, stack)
        footage.wait()
        yield stack.enter_context(serving(SurveySession(file, reconstruction), footage))


@contextmanager
def chromium():
    if not (path := shutil.which('chromium-headless-shell') or shutil.which('chromium')):
        pytest.skip('Chromium is not installed')
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


class Pilot:
    """Works the page with the mouse and the keys, and notes whatever goes wrong in it."""

    def __init__(self, page, url):
        self.page = page
        self.faults = []
        page.set_default_timeout(15_000)
        page.on('pageerror', lambda error: self.faults.append(error))
        page.on('request', lambda sent: sent.url.startswith(url) or self.faults.append(sent.url))
        page.goto(url)
        self._await_frame(0)

    def _await_frame(self, frame):
        self.page.wait_for_selector(f'body[data-frame="{frame}"][aria-busy=false]')

    def go_to(self, frame):
        self.page.fill('#frame', str(frame))
        self.page.keyboard.press('Enter')
        self._await_frame(frame)

    def screen_of(self, pixel, camera=CAMERA):
        """Where the pixel is while the frame fits the viewer."""
        box = self.page.locator('#picture').bounding_box()
        size = np.array([box['width'], box['height']])
        frame = np.array([camera.width, camera.height])
        return (box['x'], box['y']) + size / 2 + (pixel + 0.5 - frame / 2) * min(size / frame)

    def click(self, pixel, camera=CAMERA):
        self.page.mouse.click(*self.screen_of(pixel, camera))

    def centre_of(self, selector):
        box = self.page.locator(selector).bounding_box()
        return np.array([box['x'] + box['width'] / 2, box['y'] + box['height'] / 2])

    def type(self, label, texts, card='aside'):
        for axis, text in zip('xyz', texts, strict=True):
            self.page.locator(card).get_by_label(f'{label} {axis}').fill(text)
        self.page.keyboard.press('Enter')

    def reads(self, selector, text):
        self.page.locator(selector, has_text=text).first.wait_for()

    def save(self):
        self.page.keyboard.press('Control+s')
        self.reads('#notice', 'Saved')
