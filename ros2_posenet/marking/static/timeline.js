// The slider, and the strip below it that shows which frames are located and which are marked.

import { byId, setValue, svg } from './dom.js';
import { clickedFrames, colourOf } from './store.js';

/** Returns the function that redraws it. */
export function timeline(store) {
  const slider = byId('slider');
  const number = byId('frame');
  slider.addEventListener('input', () => store.goTo(slider.valueAsNumber));
  number.addEventListener('change', () => {
    const typed = Number.parseInt(number.value, 10);
    store.goTo(Number.isNaN(typed) ? store.frame : typed);
    number.value = store.frame;
  });

  function ticks(point) {
    const y1 = point === store.chosen ? 0 : 0.5;
    const stroke = colourOf(point);
    return clickedFrames(point).map((x) => svg('line', { x1: x, x2: x, y1, y2: 1, stroke }));
  }

  return () => {
    const last = Math.max(store.status.frames - 1, 0);
    slider.max = last;
    slider.value = store.frame;
    if (document.activeElement !== number) setValue(number, String(store.frame));
    byId('last-frame').textContent = `of 0 to ${last}`;
    const bands = store.status.job.located.map(([start, stop]) => {
      const x = Math.max(start - 0.5, 0);
      return svg('rect', { x, width: Math.min(stop - 0.5, last) - x, height: 0.3 });
    });
    byId('strip').setAttribute('viewBox', `0 0 ${Math.max(last, 1)} 1`);
    byId('strip').replaceChildren(...bands, ...store.marks.points.flatMap(ticks));
  };
}
