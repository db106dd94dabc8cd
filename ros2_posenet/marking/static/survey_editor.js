// The side panel for a survey: points with their places, and distances between them.

import { html, keyedRows } from './dom.js';
import { frameChips, group, numberBox, remark, removeButton, textBox, vectorBoxes } from './fields.js';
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
      card.element.setAttribute('aria-current', item === store.chosen);
    },
  };
}

function endChoice(store, distance, end) {
  const element = html('select', {
    'aria-label': end ? 'To' : 'From',
    'onchange': () => store.edit((marks) => (distance(marks).between[end] = Number(element.value))),
  });
  const showOptions = keyedRows(element, (id) => {
    const option = html('option', { value: id });
    return { element: option, show: (point) => (option.label = store.nameOf(point)) };
  });
  return {
    element,
    show() {
      showOptions(store.marks.points);
      element.value = distance(store.marks).between[end];
    },
  };
}

function distanceCard(store, id) {
  const distance = (marks) => withId(marks.distances, id);
  const remove = () =>
    store.edit((marks) => (marks.distances = marks.distances.filter((each) => each.id !== id)));
  const row = group(
    'div',
    { class: 'row' },
    endChoice(store, distance, 0),
    'to',
    endChoice(store, distance, 1),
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
    html('div', { class: 'row' }, html('h2', {}, title), button),
    html('p', { class: 'quiet small' }, advice),
    { element: cards, show: () => showCards(items()) },
  );
}

export function surveyEditor(store) {
  function addPoint(gesture) {
    const id = store.newId();
    const taken = store.marks.points.map((point) => point.name);
    const name = LETTERS.find((letter) => !taken.includes(letter)) ?? `P${id}`;
    store.edit((marks) => marks.points.push({ id, name, place: ['', '', ''], pixels: {} }), gesture);
    store.choose(id);
    panel.element.querySelector('.point:last-child').scrollIntoView({ block: 'nearest' });
  }

  function addDistance() {
    const between = store.marks.points.slice(-2).map((point) => point.id);
    store.edit((marks) => marks.distances.push({ id: store.newId(), between, length: '' }));
    panel.element.querySelector('.distance:last-child input').focus();
  }

  function hint() {
    const point = store.chosen;
    if (store.review?.frame_note) return 'Go to a frame that is green under the slider.';
    if (!point) return 'Find a sharp spot on the panel, such as a corner or a bolt. Zoom in, and click it.';
    const name = `“${store.nameOf(point)}”`;
    const count = clickedFrames(point).length;
    if (!(store.shownFrame in point.pixels)) {
      const guided = store.review?.points[point.id]?.epipolar;
      return `Click ${name} in this frame.${guided ? ' It lies on the dashed line.' : ''}`;
    }
    if (count < 2) return `Now go to a frame that shows ${name} from another side, and click it there.`;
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
      'Where you know no places, they give the scale. The first point is then the origin, and all ' +
        'should lie flat on the panel.',
      () => store.marks.distances,
      (id) => distanceCard(store, id),
    ),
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
