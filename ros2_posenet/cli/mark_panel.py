"""The mark_panel command."""

import signal
import threading
import webbrowser
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import tyro

from ros2_posenet.cli.common import run
from ros2_posenet.marking.footage import Footage, are_sets, usual_topics
from ros2_posenet.marking.marks import Session
from ros2_posenet.marking.origin_session import OriginSession
from ros2_posenet.marking.reconstruction import Reconstruction
from ros2_posenet.marking.server import PageServer
from ros2_posenet.marking.survey_file import SurveyFile
from ros2_posenet.marking.survey_session import SurveySession
from ros2_posenet.model.valve_model import Model
from ros2_posenet.sensors.rig import fixed_intrinsics, load_rig
from ros2_posenet.util.errors import ConfigError


def _open_survey(paths: list[Path], rig: Path, stack: ExitStack) -> tuple[Session, Footage]:
    if are_sets(paths):
        raise ConfigError('A survey is marked on the recording, not on a set. Give the recording.')
    file = SurveyFile(rig)
    fixed_intrinsics(file.rig.camera)  # So that a bad calibration fails at once.
    footage = Footage(paths, file.rig, stack)
    reconstruction = stack.enter_context(closing(Reconstruction(paths)))
    reconstruction.start(file.rig)
    return SurveySession(file, reconstruction), footage


def _open_model(
    paths: list[Path], folder: Path, rig: Path | None, stack: ExitStack
) -> tuple[Session, Footage]:
    model = Model.load(folder)
    given = load_rig(rig) if rig else None
    if given:
        fixed_intrinsics(given.camera)
    footage = Footage(paths, given or usual_topics(paths, model.card.rig.camera), stack)
    return stack.enter_context(closing(OriginSession(folder, model, footage, given))), footage


def mark_panel(
    recordings: tyro.conf.Positional[tuple[Path, ...]] = (),
    rig: Path | None = None,
    model: Path | None = None,
    port: int = 0,
    no_browser: bool = False,
) -> None:
    """Click a survey's points in your browser, or check and move a finished model's origin.

    The page is served to this machine only, and needs no network. Ctrl-C ends it.

    Example: mark_panel dive.mp4 --rig rig.yaml

    Args:
        recordings: Videos, folders of images or bags, as for label_bags. With --model, also a set.
        rig: The rig file that takes the survey; it need not exist yet. With --model, it only
            gives the camera's topic and lens.
        model: A folder from train_posenet, whose origin is to be shown and moved.
        port: Where to serve the page, as for ssh -L. 0 takes any free port.
        no_browser: Only print the page's address.
    """
    paths = list(recordings)
    if model and not paths:
        raise ConfigError(
            'A model holds no picture of its valve to draw the origin on. Add a video, a bag or a '
            f'set that shows it: mark_panel dive.mp4 --model {model}'
        )
    signal.signal(signal.SIGHUP, signal.default_int_handler)  # A closed terminal cleans up too.
    with ExitStack() as stack:
        if model:
            session, footage = _open_model(paths, model, rig, stack)
        elif rig and paths:
            session, footage = _open_survey(paths, rig, stack)
        else:
            raise ConfigError(
                'Give a recording, and --rig with the file to save its survey in, or --model.'
            )
        server = stack.enter_context(PageServer(session, footage, port))
        with suppress(KeyboardInterrupt):
            print(f'Open {server.url}\nPress Ctrl-C to end.', flush=True)
            if not no_browser:  # Some browsers do not return until they are closed.
                threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
            server.serve_forever()
    if server.unsaved:
        print(f'The last changes were not saved to {session.target}.')


def main() -> None:
    run(mark_panel)
