// Draws the marks, and the server's lines, over the frame.

import { svg } from './dom.js';
import { colourOf } from './store.js';

const LINE_COLOURS = { x: '#ff5c52', y: '#3fdc5a', z: '#58a6ff', before: '#c9d1d9' };
// Open in the middle, so that the marked pixel stays in view.
const CROSSHAIR = 'M-13 0h9M4 0h9M0-13v9M0 4v9';
const DIAMOND = 'M-8 0L0-8L8 0L0 8Z';

function stroke(d, colour, kind = '') {
  return [
    svg('path', { d, class: `halo ${kind}` }),
    svg('path', { d, class: kind, stroke: colour }),
  ];
}

/** Points are named to their left, since the axes run to the right. */
function label([x, y], text, colour, side = 1) {
  const anchor = side > 0 ? 'start' : 'end';
  return svg(
    'text',
    { 'x': x + 12 * side, 'y': y - 10, 'fill': colour, 'text-anchor': anchor },
    text,
  );
}

function polyline(viewer, pixels, colour, kind) {
  return stroke(`M${pixels.map((pixel) => viewer.toScreen(pixel)).join('L')}`, colour, kind);
}

function symbol(viewer, pixel, attributes, ...children) {
  const transform = `translate(${viewer.toScreen(pixel)})`;
  return svg('g', { ...attributes, transform }, ...children);
}

function drawLine(viewer, { pixels, kind, text }) {
  const colour = LINE_COLOURS[kind];
  return svg(
    'g',
    { class: `line ${kind}` },
    ...polyline(viewer, pixels, colour, kind === 'before' ? 'dashed' : ''),
    label(viewer.toScreen(pixels.at(-1)), text, colour),
  );
}

function drawPoint(viewer, store, point) {
  const colour = colourOf(point);
  const chosen = point === store.chosen;
  const seen = store.review?.points[point.id] ?? {};
  const click = point.pixels[store.shownFrame];
  const error = click ? seen.errors_px?.[store.shownFrame] : seen.error_px;
  const text = store.nameOf(point) + (error == null ? '' : ` · ${error.toFixed(1)} px`);
  const group = svg('g', { 'data-point': point.id });
  if (chosen && !click && seen.epipolar) {
    group.append(
      svg('g', { class: 'epipolar' }, ...polyline(viewer, seen.epipolar, colour, 'dashed')),
    );
  }
  if (seen.pixel && click) group.append(...polyline(viewer, [click, seen.pixel], colour));
  if (click) {
    const ring = svg('circle', { r: 9, stroke: chosen ? colour : 'none' });
    group.append(symbol(viewer, click, { class: 'click' }, ring, ...stroke(CROSSHAIR, colour)));
  } else if (seen.pixel) {
    group.append(symbol(viewer, seen.pixel, { class: 'predicted' }, ...stroke(DIAMOND, colour)));
  }
  const pixel = click ?? seen.pixel;
  if (pixel) group.append(label(viewer.toScreen(pixel), text, colour, -1));
  return group;
}

export function draw(element, viewer, store) {
  element.replaceChildren(
    ...(store.review?.lines ?? []).map((line) => drawLine(viewer, line)),
    ...store.marks.points.map((point) => drawPoint(viewer, store, point)),
  );
}
