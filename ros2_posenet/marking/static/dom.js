// Builds elements. Children that are strings become text, never markup.

const TONES = ['good', 'weak', 'bad', 'quiet'];

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/** Shows the server's {text, tone}. */
export function say(element, remark) {
  element.textContent = remark?.text ?? '';
  for (const tone of TONES) element.classList.toggle(tone, tone === remark?.tone);
}

/** Assigning even the same text would move the caret. */
export function setValue(input, value) {
  if (input.value !== value) input.value = value;
}

/**
 * Returns a function that keeps one row in `parent` for each item, by its id.
 * Rows outlive a change, so that typing keeps its focus. `make(id)` gives {element, show}.
 */
export function keyedRows(parent, make) {
  const rows = new Map();
  return (items) => {
    for (const [id, row] of rows) {
      if (items.some((item) => item.id === id)) continue;
      row.element.remove();
      rows.delete(id);
    }
    items.forEach((item, place) => {
      if (!rows.has(item.id)) rows.set(item.id, make(item.id));
      const row = rows.get(item.id);
      const there = parent.children[place] ?? null;
      if (there !== row.element) parent.insertBefore(row.element, there);
      row.show(item);
    });
  };
}
