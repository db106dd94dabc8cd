// The mouse on the frame: a click marks, a drag moves a mark or pans, and the wheel zooms.

import { byId } from './dom.js';

const DRAG_PX = 4; // A hand moves this much during a click.
const ZOOM_PER_WHEEL_PX = 0.002;
const WHEEL_LINE_PX = 33;

/** Returns the id of the point whose mark is under the pointer, or null. */
function markUnder(event) {
  const group = event.target.closest('.click')?.parentNode;
  return group ? Number(group.dataset.point) : null;
}

/** `addPoint` is called for a click while there is no point to mark. */
export function followPointer(element, viewer, store, addPoint) {
  let press = null;

  function click(pixel) {
    if (!viewer.holds(pixel)) return;
    if (!store.chosen) addPoint('press');
    store.setClick(store.chosen.id, pixel, 'press');
  }

  function drag(at) {
    const from = (start) => at.map((value, axis) => value - start[axis]);
    press.dragged ||= Math.hypot(...from(press.start)) > (press.mark ? 0 : DRAG_PX);
    if (!press.dragged) return;
    if (press.mark) {
      const moved = from(press.start).map((by, axis) => press.mark.screen[axis] + by);
      store.setClick(press.mark.id, viewer.clamp(viewer.toPixel(moved)), 'press');
    } else {
      viewer.pan(from(press.last));
    }
    press.last = at;
  }

  element.addEventListener('pointerdown', (event) => {
    document.activeElement.blur(); // The keys now belong to the frame.
    const id = markUnder(event);
    if (event.button === 2) {
      if (id !== null) store.removeClick(id);
      return;
    }
    const start = viewer.screenOf(event);
    press = { start, last: start, dragged: event.button !== 0 };
    element.setPointerCapture(event.pointerId);
    if (id === null || press.dragged) return;
    store.choose(id);
    press.mark = { id, screen: viewer.toScreen(store.chosen.pixels[store.shownFrame]) };
  });

  element.addEventListener('pointermove', (event) => {
    const at = viewer.screenOf(event);
    if (press) drag(at);
    const pixel = viewer.toPixel(at);
    const [u, v] = pixel.map((value) => value.toFixed(1));
    byId('cursor').textContent = viewer.holds(pixel) ? `u ${u}, v ${v}` : '';
  });

  element.addEventListener('pointerup', () => {
    if (press && !press.dragged && !press.mark) click(viewer.toPixel(press.start));
  });

  element.addEventListener('lostpointercapture', () => {
    press = null;
    store.endGesture();
  });

  element.addEventListener('contextmenu', (event) => event.preventDefault());

  element.addEventListener('wheel', (event) => {
    event.preventDefault();
    const turned = event.deltaY * (event.deltaMode ? WHEEL_LINE_PX : 1);
    viewer.zoom(Math.exp(-turned * ZOOM_PER_WHEEL_PX), viewer.screenOf(event));
  });
}
