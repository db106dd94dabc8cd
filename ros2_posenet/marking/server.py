"""Serves the page to this machine's browser, and to no other page that it has open.

Every path begins with a secret token. A request must name this server as its Host, which defeats
DNS rebinding, and must not come from another Origin.
"""

import json
import secrets
import sys
import threading
from collections.abc import Callable
from dataclasses import asdict
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import simplejpeg
from pydantic_core import to_json

from ros2_posenet.config.marking import MARKING
from ros2_posenet.marking.footage import Footage
from ros2_posenet.marking.marks import ConflictError, Marks, Session
from ros2_posenet.util.errors import ConfigError, PoseNetError
from ros2_posenet.util.settings import Settings, validate

_LOOPBACK = '127.0.0.1'
_OTHER_TAB = 'Another tab has saved since this one was opened. Load the file to see what it saved.'
_STATIC = {path.name: path for path in (Path(__file__).parent / 'static').iterdir()}
_TYPES = {
    '.css': 'text/css; charset=utf-8',
    '.html': 'text/html; charset=utf-8',
    '.js': 'text/javascript; charset=utf-8',
    '.svg': 'image/svg+xml',
}
_HEADERS = {
    'Cache-Control': 'no-store',
    'Content-Security-Policy': "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    'Referrer-Policy': 'same-origin',
    'X-Content-Type-Options': 'nosniff',
}

type _Reply = tuple[str, bytes]  # The content's type, and the content.


class _Request(Settings):
    marks: Marks = Marks()
    over: Marks = Marks()
    """What the page takes to be saved."""
    frame: int = 0
    first_id: int = 0


class _RefusedError(Exception):
    def __init__(self, status: HTTPStatus, text: str) -> None:
        super().__init__(text)
        self.status = status


def _as_json(content: object) -> _Reply:
    return 'application/json', to_json(content, inf_nan_mode='null')


class PageServer(ThreadingHTTPServer):
    def __init__(self, session: Session, footage: Footage, port: int = 0) -> None:
        self._lock = threading.Lock()
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except (OSError, OverflowError) as error:
            raise ConfigError(f'Cannot serve on port {port} ({error}). Choose another.') from None
        self.token = secrets.token_urlsafe(24)
        self.hosts = [f'{name}:{self.server_port}' for name in (_LOOPBACK, 'localhost')]
        self.url = f'http://{self.hosts[0]}/{self.token}/'
        self._session = session
        self._footage = footage
        self._draft = session.saved  # So that reloading the page loses nothing.

    @property
    def unsaved(self) -> bool:
        return self._draft != self._session.saved

    def server_close(self) -> None:
        with self._lock:  # Waits for a save that is under way.
            super().server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A closed tab is no fault.
            super().handle_error(request, client_address)

    def get(self, path: list[str]) -> _Reply:
        session = self._session
        match path:
            case [name] if file := _STATIC.get(name or 'index.html'):
                return _TYPES[file.suffix], file.read_bytes()
            case ['frames', number] if number.isdecimal():
                bgr = self._footage.picture(int(number))
                return 'image/jpeg', simplejpeg.encode_jpeg(bgr, MARKING.jpeg_quality, 'BGR')
            case ['status']:
                job = self._footage.job() or session.job()
                return _as_json({'frames': len(self._footage), 'job': asdict(job)})
            case ['marks']:
                about = {'editor': session.editor, 'recording': self._footage.name}
                marks = {'marks': self._draft, 'saved': session.saved, 'target': session.target}
                return _as_json(about | marks)
        raise _RefusedError(HTTPStatus.NOT_FOUND, 'There is no such page.')

    def post(self, path: list[str], request: _Request) -> _Reply:
        session = self._session
        with self._lock:
            match path:
                case ['review']:
                    self._footage.require(request.frame)
                    self._draft = request.marks
                    return _as_json(session.review(request.marks, request.frame))
                case ['save']:
                    if request.over != session.saved:
                        raise ConflictError(_OTHER_TAB)
                    receipt = session.save(request.marks)
                    self._draft = session.saved
                    return _as_json(receipt)
                case ['reload']:
                    session.reload(request.first_id)
                    return _as_json({'marks': session.saved})
                case ['restart']:
                    session.restart(request.marks)
                    return _as_json({})
        raise _RefusedError(HTTPStatus.NOT_FOUND, 'There is no such page.')


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = MARKING.request_timeout_s

    def do_GET(self) -> None:
        self._answer(lambda: self.server.get(self._admitted_path()))

    def do_POST(self) -> None:
        self._answer(lambda: self.server.post(self._admitted_path(), self._read_request()))

    def log_message(self, *_: Any) -> None:
        """Each line would show the token."""

    def _admitted_path(self) -> list[str]:
        """Return the parts of the path that follow the token."""
        host = self.headers['Host']
        own = host in self.server.hosts and self.headers['Origin'] in (None, f'http://{host}')
        token, *path = self.path.partition('?')[0].removeprefix('/').split('/')
        if not (
            own and path and secrets.compare_digest(token.encode(), self.server.token.encode())
        ):
            raise _RefusedError(HTTPStatus.FORBIDDEN, 'Open the address that mark_panel printed.')
        return path

    def _read_request(self) -> _Request:
        length = self.headers.get('Content-Length', '')
        if not (length.isdecimal() and int(length) <= MARKING.max_request_bytes):
            raise _RefusedError(HTTPStatus.CONTENT_TOO_LARGE, 'These are too many marks.')
        try:
            content = json.loads(self.rfile.read(int(length)))
        except ValueError, RecursionError:
            raise _RefusedError(HTTPStatus.BAD_REQUEST, 'The request is not JSON.') from None
        return validate(_Request, content, 'The marks')

    def _answer(self, work: Callable[[], _Reply]) -> None:
        try:
            reply = work()
        except _RefusedError as error:
            self._send(error.status, _as_json({'error': str(error)}))
        except ConflictError as error:
            self._send(HTTPStatus.CONFLICT, _as_json({'error': str(error), 'conflict': True}))
        except PoseNetError as error:
            self._send(HTTPStatus.BAD_REQUEST, _as_json({'error': str(error)}))
        except OSError as error:
            text = f'{error}. Check the path, its permissions and the free disk space.'
            self._send(HTTPStatus.INTERNAL_SERVER_ERROR, _as_json({'error': text}))
        except Exception:
            text = 'mark_panel has met a bug. Its terminal has the details.'
            self._send(HTTPStatus.INTERNAL_SERVER_ERROR, _as_json({'error': text}))
            raise
        else:
            self._send(HTTPStatus.OK, reply)

    def _send(self, status: HTTPStatus, reply: _Reply) -> None:
        kind, content = reply
        self.send_response(status)
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.send_header('Content-Type', kind)
        self.send_header('Content-Length', str(len(content)))
        self.end_headers()
        self.wfile.write(content)
