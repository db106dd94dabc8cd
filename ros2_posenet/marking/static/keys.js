// The keyboard. index.html lists these keys for the user.

import { byId } from './dom.js';
import { clickedFrames } from './store.js';

const ZOOM_STEP = 1.5;
const PAN_PX = 120;
const STRIDE = 10; // Frames, with Shift.

export function followKeys(viewer, store, addPoint, save) {
  const marked = () => store.marks.points.flatMap(clickedFrames).toSorted((a, b) => a - b);
  const step = (frames) => (event) =>
    store.goTo(store.frame + frames * (event.shiftKey ? STRIDE : 1));
  const removeClick = () => store.chosen && store.removeClick(store.chosen.id);

  const withControl = {
    z: (event) => (event.shiftKey ? store.redo() : store.undo()),
    y: () => store.redo(),
    s: save,
  };
  const plain = {
    'arrowleft': step(-1),
    'arrowright': step(1),
    'home': () => store.goTo(0),
    'end': () => store.goTo(Infinity),
    '[': () => store.goTo(marked().findLast((frame) => frame < store.frame) ?? store.frame),
    ']': () => store.goTo(marked().find((frame) => frame > store.frame) ?? store.frame),
    '+': () => viewer.zoom(ZOOM_STEP),
    '=': () => viewer.zoom(ZOOM_STEP),
    '-': () => viewer.zoom(1 / ZOOM_STEP),
    '0': () => viewer.fit(),
    'w': () => viewer.pan([0, PAN_PX]),
    'a': () => viewer.pan([PAN_PX, 0]),
    's': () => viewer.pan([0, -PAN_PX]),
    'd': () => viewer.pan([-PAN_PX, 0]),
    'n': () => addPoint(),
    'h': () => byId('drawing').classList.toggle('bare'),
    'delete': removeClick,
    'backspace': removeClick,
  };
  for (let number = 1; number <= 9; number++) {
    plain[number] = () => store.choose((store.marks.points[number - 1] ?? store.chosen)?.id);
  }

  document.addEventListener('keydown', (event) => {
    const key = event.key.toLowerCase();
    const typing = event.target.matches('input:not([type=range], [type=checkbox]), select');
    if (typing && (key === 'enter' || key === 'escape')) event.target.blur();
    // Many keyboards type [ and ] with AltGr, which Windows reports as Control and Alt.
    const control = (event.ctrlKey && !event.altKey) || event.metaKey;
    const action = control ? withControl[key] : !typing && plain[key];
    if (!action) return;
    event.preventDefault();
    action(event);
  });

  byId('zoom-in').addEventListener('click', plain['+']);
  byId('zoom-out').addEventListener('click', plain['-']);
  byId('zoom-fit').addEventListener('click', plain['0']);
  byId('previous').addEventListener('click', plain.arrowleft);
  byId('next').addEventListener('click', plain.arrowright);
}
