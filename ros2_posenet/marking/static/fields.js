// The parts that editors are made of. Each is {element, show}, and `show` brings it up to date.

import { html, keyedRows, say, setValue } from './dom.js';
import { clickedFrames, withId } from './store.js';

/** A text box for `holder(marks)[key]`. All that is typed in one go is undone together. */
export function textBox(store, holder, key, attributes) {
  const element = html('input', {
    autocomplete: 'off',
    spellcheck: 'false',
    maxlength: 80,
    oninput: () => store.edit((marks) => (holder(marks)[key] = element.value), element),
    onblur: () => store.endGesture(),
    ...attributes,
  });
  return { element, show: () => setValue(element, holder(store.marks)[key]) };
}

/** A number with its unit. The server reads the text, and names a faulty field by `path`. */
export function numberBox(store, holder, key, { path, label, unit, axis = '', placeholder = '' }) {
  const box = textBox(store, holder, key, { 'aria-label': label, placeholder });
  const parts = [html('b', { class: axis }, axis), box.element, html('span', {}, unit)];
  return {
    element: html('label', { class: 'field' }, ...parts),
    show() {
      box.show();
      const fault = store.review?.faults[path];
      box.element.setAttribute('aria-invalid', Boolean(fault));
      box.element.title = fault ?? '';
    },
  };
}

/** Numbers for x, y and z, in the list that `holder(marks)` gives. */
export function vectorBoxes(store, holder, { path, label, ...options }) {
  const boxes = ['x', 'y', 'z'].map((axis, index) => {
    const own = { path: `${path}.${index}`, label: `${label} ${axis}`, axis };
    return numberBox(store, holder, index, { ...own, ...options });
  });
  return group('div', { class: 'row' }, ...boxes);
}

/** A list of the points, for the id in `holder(marks)[key]`. `none` names the choice of no point. */
export function pointChoice(store, holder, key, label, none) {
  const element = html('select', {
    'aria-label': label,
    'onchange': () => store.edit((marks) => (holder(marks)[key] = JSON.parse(element.value))),
  });
  const showOptions = keyedRows(element, (id) => {
    const option = html('option', { value: id });
    return {
      element: option,
      show: (item) => (option.label = id === null ? none : store.nameOf(item)),
    };
  });
  return {
    element,
    show() {
      showOptions([...(none ? [{ id: null }] : []), ...store.marks.points]);
      element.value = String(withId(store.marks.points, holder(store.marks)[key])?.id ?? null);
    },
  };
}

/** A button for each frame in which a point is marked, with the mark's error. It goes there. */
export function frameChips(store, id) {
  const element = html('div', { class: 'chips' });
  const chip = (frame) => html('button', { onclick: () => store.goTo(frame) });
  let frames = [];
  return {
    element,
    show() {
      const now = clickedFrames(withId(store.marks.points, id));
      // A button that is replaced between press and release loses its click.
      if (String(now) !== String(frames)) element.replaceChildren(...now.map(chip));
      frames = now;
      frames.forEach((frame, place) => {
        const error = store.review?.points[id]?.errors_px[frame];
        const button = element.children[place];
        button.textContent = `frame ${frame}` + (error == null ? '' : ` · ${error.toFixed(1)} px`);
        button.setAttribute('aria-current', frame === store.shownFrame);
      });
    },
  };
}

/** What the server says of one point or distance. */
export function remark(store, id) {
  const element = html('p', { class: 'small remark' });
  return { element, show: () => say(element, store.review?.remarks[id]) };
}

export function removeButton(label, onclick) {
  return html('button', { 'class': 'remove', 'aria-label': label, 'title': label, onclick }, '✕');
}

/** Puts parts, plain elements and text into one element. */
export function group(tag, attributes, ...parts) {
  return {
    element: html(tag, attributes, ...parts.map((part) => part.element ?? part)),
    show: () => parts.forEach((part) => part.show?.()),
  };
}
