// The valve frame of a survey by distances: its origin, the panel's plane, and a direction in it.

import { html, keyedRows } from './dom.js';
import { group, pointChoice } from './fields.js';

const PLACES_THAT_FIX_THE_AXES = 3;

function panelTick(store, id) {
  const onPanel = (marks) => marks.axes.panel ?? marks.points.map((point) => point.id);
  const toggle = (marks) => {
    const others = onPanel(marks).filter((each) => each !== id);
    const panel = box.checked ? [...others, id] : others;
    marks.axes.panel = marks.points.every((point) => panel.includes(point.id)) ? null : panel;
  };
  const box = html('input', { type: 'checkbox', onchange: () => store.edit(toggle) });
  const name = html('span');
  return {
    element: html('label', {}, box, name),
    show(point) {
      box.checked = onPanel(store.marks).includes(id);
      name.textContent = store.nameOf(point);
    },
  };
}

function directionChoice(store) {
  const onchange = () => store.edit((marks) => (marks.axes.direction = element.value));
  const options = ['right', 'down'].map((name) => html('option', {}, name));
  const element = html('select', { 'aria-label': 'Direction', onchange }, ...options);
  return { element, show: () => (element.value = store.marks.axes.direction) };
}

function isWanted({ points, distances, axes }) {
  const placed = points.filter((point) => point.place.join('').trim()).length;
  const given = [axes.origin, axes.panel, ...axes.line].some((value) => value !== null);
  return given || (distances.length > 0 && placed < PLACES_THAT_FIX_THE_AXES);
}

export function axesSection(store) {
  const row = (...parts) => group('div', { class: 'row' }, ...parts);
  const end = (place, label) => pointChoice(store, (marks) => marks.axes.line, place, label, '–');
  const ticks = html('div', { class: 'row wrapping' });
  const showTicks = keyedRows(ticks, (id) => panelTick(store, id));
  const section = group(
    'section',
    {},
    html('h2', {}, 'Axes'),
    row(
      'Origin',
      pointChoice(store, (marks) => marks.axes, 'origin', 'Origin', 'the first point'),
    ),
    row(end(0, 'Line from'), 'to', end(1, 'Line to'), 'points', directionChoice(store)),
    row('Flat on the panel', { element: ticks, show: () => showTicks(store.marks.points) }),
  );
  return {
    element: section.element,
    show() {
      section.element.hidden = !isWanted(store.marks);
      section.show();
    },
  };
}
