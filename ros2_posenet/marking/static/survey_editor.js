// The side panel for a survey: points with their places, and distances between them.

import { axesSection } from './axes_section.js';
import { html, keyedRows } from './dom.js';
import {
  frameChips,
  group,
  numberBox,
  pointChoice,
  remark,
  removeButton,
  textBox,
  vectorBoxes,
} from './fields.js';
import { clickedFrames, colourOf, withId } from './store.js';

const LETTERS = [...'ABCDEFGHIJKLMNOPQRSTUVWXYZ'];

function pointCard(store, id) {
  const point = (marks) => withId(marks.points, id);
  const name = textBox(store, point, 'name', { 'class': 'name', 'aria-label': 'Name' });
  const remove = () =>
    store.edit((marks) => {
      marks.points = marks.points.filter((each) => each.id !== id);
      marks.distances = marks.distances.filter((each) => !each.between.includes(id));
    });
  const choose = () => store.choose(id);
  const card = group(
    'div',
    { class: 'card point', onpointerdown: choose, onfocusin: choose },
    group('div', { class: 'row' }, name, removeButton('Remove this point', remove)),
    vectorBoxes(store, (marks) => point(marks).place, { path: id, label: 'Place', unit: 'mm' }),
    frameChips(store, id),
    remark(store, id),
  );
  return {
    element: card.element,
    show(item) {
      card.show();
      name.element.placeholder = store.nameOf(item);
      card.element.style.setProperty('--colour', colourOf(item));
      const chosen = item === store.chosen;
      // Under the mouse it is in view already, and a scroll would move it from under a click.
      if (chosen && card.element.matches(':not([aria-current=true], :hover)')) {
        card.element.scrollIntoView({ block: 'nearest' });
      }
      card.element.setAttribute('aria-current', chosen);
    },
  };
}

function distanceCard(store, id) {
  const distance = (marks) => withId(marks.distances, id);
  const ends = (marks) => distance(marks).between;
  const remove = () =>
    store.edit((marks) => (marks.distances = marks.distances.filter((each) => each.id !== id)));
  const row = group(
    'div',
    { class: 'row' },
    pointChoice(store, ends, 0, 'From'),
    'to',
    pointChoice(store, ends, 1, 'To'),
    numberBox(store, distance, 'length', { path: id, label: 'Distance', unit: 'mm' }),
    removeButton('Remove this distance', remove),
  );
  return group('div', { class: 'card distance' }, row, remark(store, id));
}

function listSection(title, button, advice, items, makeCard) {
  const cards = html('div', { class: 'cards' });
  const showCards = keyedRows(cards, makeCard);
  return group(
    'section',
    {},
    html('div', { class: 'row heading' }, html('h2', {}, title), button),
    html('p', { class: 'quiet small' }, advice),
    { element: cards, show: () => showCards(items()) },
  );
}

export function surveyEditor(store) {
  function addPoint(gesture) {
    const id = store.newId();
    const taken = store.marks.points.map((point) => point.name);
    const name = LETTERS.find((letter) => !taken.includes(letter)) ?? `P${id}`;
    store.edit(
      (marks) => marks.points.push({ id, name, place: ['', '', ''], pixels: {} }),
      gesture,
    );
    store.choose(id);
  }

  function addDistance() {
    const between = store.marks.points.slice(-2).map((point) => point.id);
    store.edit((marks) => marks.distances.push({ id: store.newId(), between, length: '' }));
    panel.element.querySelector('.distance:last-child input').focus();
  }

  function hint() {
    const point = store.chosen;
    if (store.review?.frame_note) return 'Go to a frame that is green under the slider.';
    if (!point)
      return 'Find a sharp spot on the panel, such as a corner or a bolt. Zoom in, and click it.';
    const name = `“${store.nameOf(point)}”`;
    const count = clickedFrames(point).length;
    if (!(store.shownFrame in point.pixels)) {
      const seen = store.review?.points[point.id];
      if (seen?.pixel)
        return `The diamond should be on ${name}. If it is off, click the true spot.`;
      return `Click ${name} in this frame.${seen?.epipolar ? ' It lies on the dashed line.' : ''}`;
    }
    if (count < 2)
      return `Now go to a frame that shows ${name} from another side, and click it there.`;
    return `${name} is marked in ${count} frames. Type its place if you know it, or add the next point (N).`;
  }

  const distanceButton = html('button', { onclick: addDistance }, 'Add distance');
  const panel = group(
    'div',
    {},
    listSection(
      'Points',
      html('button', { onclick: () => addPoint(), title: 'N' }, 'Add point'),
      'Mark three or more, far apart and not in a line. A place is measured from the valve’s hub: ' +
        'x into the panel, y right, z down.',
      () => store.marks.points,
      (id) => pointCard(store, id),
    ),
    listSection(
      'Distances',
      distanceButton,
      'Measured between two points. They give the scale where you know no places.',
      () => store.marks.distances,
      (id) => distanceCard(store, id),
    ),
    axesSection(store),
  );

  return {
    title: 'Survey the panel',
    element: panel.element,
    show() {
      panel.show();
      distanceButton.disabled = store.marks.points.length < 2;
    },
    addPoint,
    hint,
  };
}
