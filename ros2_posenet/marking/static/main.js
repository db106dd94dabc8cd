// Joins the parts of the page, and keeps them up to date with the server.

import * as api from './api.js';
import { byId, say } from './dom.js';
import { draw } from './drawing.js';
import { followKeys } from './keys.js';
import { originEditor } from './origin_editor.js';
import { followPointer } from './pointer.js';
import { Store } from './store.js';
import { surveyEditor } from './survey_editor.js';
import { timeline } from './timeline.js';
import { Viewer } from './viewer.js';

const EDITORS = { survey: surveyEditor, origin: originEditor };
const POLL_MS = 500;

const store = new Store();
const opened = await api.get('marks');
store.status = await api.get('status');
store.open(opened.marks, opened.saved);
const editor = EDITORS[opened.editor](store);
const viewer = new Viewer(byId('picture'), () => draw(byId('drawing'), viewer, store));
const showTimeline = timeline(store);
let unreadable = ''; // Why the frame on the screen has no picture.
let saving = false;

function notify({ text, tone, listing = '', conflict = false }) {
  byId('notice').hidden = !text;
  say(byId('notice-text'), { text, tone });
  byId('notice-listing').textContent = listing;
  byId('notice-listing').hidden = !listing;
  byId('reload').hidden = !conflict;
}

function complain(error) {
  notify({ text: error.message, tone: 'bad', conflict: error.conflict });
}

function showJob() {
  const { remark, working, share, can_restart: canRestart } = store.status.job;
  say(byId('job-text'), remark);
  byId('job-progress').hidden = !working;
  if (share === null) byId('job-progress').removeAttribute('value');
  else byId('job-progress').value = share;
  byId('job-again').hidden = !canRestart;
}

function show() {
  editor.show();
  showTimeline();
  showJob();
  draw(byId('drawing'), viewer, store);
  byId('hint').textContent = editor.hint();
  const note = unreadable || store.review?.frame_note || '';
  byId('frame-note').textContent = note;
  byId('frame-note').hidden = !note;
  say(byId('verdict'), store.review?.verdict);
  byId('undo').disabled = !store.canUndo;
  byId('redo').disabled = !store.canRedo;
  byId('save').disabled = saving || !store.unsaved;
  byId('save-state').textContent = `${opened.target}${store.unsaved ? ': not saved' : ''}`;
}

/** A frame and what is drawn on it appear together, or marks would lag behind while scrubbing. */
const refresh = api.latestOnly(async () => {
  const { marks, frame } = store;
  if (!store.status.frames) return;
  document.body.ariaBusy = true;
  const isNew = frame !== store.shownFrame;
  const [review, picture] = await Promise.allSettled([
    api.post('review', { marks, frame }),
    isNew && api.picture(frame),
  ]);
  if (review.reason) complain(review.reason);
  store.review = review.value ?? null;
  store.shownFrame = frame;
  if (isNew) {
    unreadable = picture.reason?.message ?? '';
    viewer.show(picture.value ?? null);
    const pixel = store.chosen?.pixels[frame] ?? store.review?.points[store.chosen?.id]?.pixel;
    if (pixel && viewer.holds(pixel)) viewer.reveal(pixel);
  }
  show();
  document.body.dataset.frame = frame;
  document.body.ariaBusy = false;
});

async function poll() {
  const before = store.status;
  store.status = await api.get('status');
  showTimeline();
  showJob();
  if (store.shownFrame === null || store.status.job.working !== before.job.working) refresh();
  if (store.status.job.working) setTimeout(() => poll().catch(complain), POLL_MS);
}

async function save() {
  if (saving || !store.unsaved) return;
  const { marks } = store;
  saving = true;
  show();
  try {
    const { remark, listing, fresh } = await api.post('save', { marks, over: store.saved });
    if (fresh) store.open(fresh, fresh);
    else store.saved = marks;
    notify({ ...remark, listing });
  } catch (error) {
    complain(error);
  }
  saving = false;
  show();
}

/** Takes what is on disk now. Undo brings the user's own marks back. */
async function reload() {
  const { marks } = await api.post('reload', { first_id: store.newId() });
  store.saved = marks;
  store.edit((old) => Object.assign(old, marks));
  notify({ text: 'This is what the file holds now. Undo brings your marks back.', tone: 'quiet' });
  show();
}

async function restart() {
  await api.post('restart', { marks: store.marks });
  await poll();
}

document.title = `${opened.recording} · mark_panel`;
byId('title').textContent = editor.title;
byId('recording').textContent = opened.recording;
byId('editors').append(editor.element);
byId('undo').addEventListener('click', () => store.undo());
byId('redo').addEventListener('click', () => store.redo());
byId('save').addEventListener('click', save);
byId('reload').addEventListener('click', () => reload().catch(complain));
byId('job-again').addEventListener('click', () => restart().catch(complain));
followPointer(byId('drawing'), viewer, store, editor.addPoint);
followKeys(viewer, store, editor.addPoint, save);
store.addEventListener('marks', () => notify({}));
for (const kind of ['marks', 'frame', 'view']) store.addEventListener(kind, show);
for (const kind of ['marks', 'frame']) store.addEventListener(kind, refresh);
addEventListener('beforeunload', (event) => store.unsaved && event.preventDefault());

show();
await poll().catch(complain);
