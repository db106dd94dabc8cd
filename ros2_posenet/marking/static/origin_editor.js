// The side panel for a finished model: where its valve frame should be.

import { html } from './dom.js';
import { frameChips, group, remark, vectorBoxes } from './fields.js';
import { clickedFrames } from './store.js';

function section(title, advice, ...parts) {
  const heading = [html('h2', {}, title), html('p', { class: 'quiet small' }, advice)];
  return group('section', {}, ...heading, ...parts);
}

export function originEditor(store) {
  const { id } = store.marks.points[0];
  const typed = (path, label, unit) =>
    vectorBoxes(store, (marks) => marks[path], { path, label, unit, placeholder: '0' });

  const panel = group(
    'div',
    {},
    section(
      'Click the true origin',
      'Click it in two or more frames that show it from different sides.',
      frameChips(store, id),
      remark(store, id),
    ),
    section(
      'Shift',
      'Along the saved axes: x into the panel, y right, z down. If you have clicked, from there.',
      typed('shift', 'Shift', 'mm'),
    ),
    section(
      'Turn',
      'About the saved x, then y, then z: roll, pitch and yaw.',
      typed('turn', 'Turn', '°'),
    ),
  );

  function hint() {
    const [origin] = store.marks.points;
    const count = clickedFrames(origin).length;
    if (store.review?.frame_note) return 'Go to a frame that is green under the slider.';
    if (count === 0)
      return 'Do the axes meet at the valve’s hub? If not, click the hub, or type a shift.';
    if (count > 1) return 'Scrub through the frames to check the new axes, then save.';
    if (store.shownFrame in origin.pixels)
      return 'Now go to a frame from another side, and click it there too.';
    return 'Click the same spot in this frame. It lies on the dashed line.';
  }

  return { title: 'Check the model’s origin', ...panel, addPoint() {}, hint };
}
