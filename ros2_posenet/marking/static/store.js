// What the user has marked and typed, with its history, and what they are looking at.
// marks.py describes `marks`. The server works out everything else from it, as `review`.

const COLOURS = ['#ffd23f', '#ff7ad9', '#4ce0e0', '#ff9f45', '#b9a0ff', '#b6f05a', '#ffffff'];

export const colourOf = (point) => COLOURS[point.id % COLOURS.length];
export const clickedFrames = (point) => Object.keys(point.pixels).map(Number);
export const withId = (items, id) => items.find((item) => item.id === id);

/** Sends 'marks' when they change, 'frame' when another is wanted, and 'view' for all else. */
export class Store extends EventTarget {
  marks;
  saved;
  status; // Of the recording and the work in the background.
  frame = 0; // The one that is wanted.
  shownFrame = null; // The one on the screen, to which clicks and `review` belong.
  review = null;
  #chosenId = null;
  #past = [];
  #future = [];
  #gesture = null;
  #lastId = -1;

  tell(kind) {
    this.dispatchEvent(new Event(kind));
  }

  /** Starts from these marks, with no history. */
  open(marks, saved) {
    this.saved = saved;
    this.review = null;
    this.#past = [];
    this.#future = [];
    this.#take(marks);
  }

  #take(marks) {
    const ids = [...marks.points, ...marks.distances].map((item) => item.id);
    this.#lastId = Math.max(this.#lastId, ...ids);
    this.marks = marks;
    this.tell('marks');
  }

  newId() {
    return ++this.#lastId;
  }

  /** `change` edits a copy. Edits in a row with the same `gesture` are undone together. */
  edit(change, gesture = null) {
    const marks = structuredClone(this.marks);
    change(marks);
    if (JSON.stringify(marks) === JSON.stringify(this.marks)) return;
    if (gesture === null || gesture !== this.#gesture) this.#past.push(this.marks);
    this.#gesture = gesture;
    this.#future = [];
    this.#take(marks);
  }

  endGesture() {
    this.#gesture = null;
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.marks);
    this.endGesture();
    this.#take(from.pop());
  }

  undo() {
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.#travel(this.#future, this.#past);
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  get unsaved() {
    return JSON.stringify(this.marks) !== JSON.stringify(this.saved);
  }

  /** The point that a click marks. */
  get chosen() {
    return withId(this.marks.points, this.#chosenId) ?? this.marks.points.at(-1);
  }

  choose(id) {
    this.#chosenId = id;
    this.tell('view');
  }

  nameOf(point) {
    return point.name.trim() || `point ${this.marks.points.indexOf(point) + 1}`;
  }

  /** Marks a point in the frame on the screen, to a hundredth of a pixel. */
  setClick(id, pixel, gesture) {
    const rounded = pixel.map((value) => Math.round(100 * value) / 100);
    this.edit((marks) => (withId(marks.points, id).pixels[this.shownFrame] = rounded), gesture);
  }

  removeClick(id) {
    this.edit((marks) => delete withId(marks.points, id).pixels[this.shownFrame]);
  }

  goTo(frame) {
    this.frame = Math.max(0, Math.min(frame, this.status.frames - 1));
    this.tell('frame');
  }
}
