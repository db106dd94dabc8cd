"""One self-contained HTML page of text, tables and pictures. All text is escaped."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import jinja2

from ros2_posenet.util.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
    """Return a page-wide figure and its axes, as a flat array."""
    from matplotlib.figure import Figure  # Half a second, so only when a plot is drawn.

    figure = Figure(figsize=(10.5, height), dpi=100, layout='constrained')
    axes = figure.subplots(rows, columns, squeeze=False, **options).ravel()
    for plot in axes:
        plot.grid(alpha=0.25)
        plot.spines[['top', 'right']].set_visible(False)
    return figure, axes


def plain_label(text: str) -> str:
    """Keep Matplotlib from reading a user's text as mathematics."""
    return text.replace('$', r'\$')


def _data_url(kind: str, content: bytes) -> str:
    return f'data:image/{kind};base64,{base64.b64encode(content).decode()}'


class Report:
    def __init__(self, title: str) -> None:
        self._title = title
        self._blocks: list[tuple[str, Any]] = []

    def heading(self, text: str) -> None:
        self._blocks.append(('heading', text))

    def text(self, text: str) -> None:
        self._blocks.append(('text', text))

    def warning(self, text: str) -> None:
        self._blocks.append(('warning', text))

    def table(self, rows: Sequence[Sequence[object]]) -> None:
        """The first row holds the titles."""
        self._blocks.append(('table', rows))

    def figure(self, figure: Figure, description: str) -> None:
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        buffer = io.BytesIO()
        FigureCanvasAgg(figure).print_png(buffer)  # savefig would draw it twice.
        self._blocks.append(('figure', (_data_url('png', buffer.getvalue()), description)))

    def gallery(self, pictures: Sequence[tuple[Array, str]]) -> None:
        """Show BGR images, each with its caption."""
        encoded = [(cv2.imencode('.jpg', bgr)[1].tobytes(), text) for bgr, text in pictures]
        self._blocks.append(('gallery', [(_data_url('jpeg', jpeg), t) for jpeg, t in encoded]))

    def write(self, path: Path) -> None:
        source = Path(__file__).with_name('report.html.j2').read_text()
        page = jinja2.Template(
            source, autoescape=True, trim_blocks=True, keep_trailing_newline=True
        )
        html = page.render(title=self._title, blocks=self._blocks)
        path.write_text(html, encoding='utf-8', errors='replace')


def as_text(rows: Sequence[Sequence[object]]) -> str:
    """Lay a table out for a terminal."""
    cells = [[str(cell) for cell in row] for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return '\n'.join(
        '  '.join([row[0].ljust(first), *map(str.rjust, row[1:], others, strict=True)])
        for row in cells
    )
