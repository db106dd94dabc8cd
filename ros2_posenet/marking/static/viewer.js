// Shows a frame, zoomed and panned, and converts between the screen and the frame's pixels.
// Pixels are OpenCV's: (0, 0) is the centre of the top left one, whose corner is (-0.5, -0.5).

const MAX_SCALE = 40;
const CRISP_SCALE = 6; // From here on, pixels are drawn as squares.

export class Viewer {
  #canvas;
  #onChange;
  #bitmap = null;
  #size = [1, 1]; // Of the frame.
  #scale = 1; // Screen pixels for one of the frame's.
  #corner = [0, 0]; // The frame's top left corner, on the screen.
  #fitted = true;

  constructor(canvas, onChange) {
    this.#canvas = canvas;
    this.#onChange = onChange;
    new ResizeObserver(() => (this.#fitted ? this.fit() : this.#paint())).observe(canvas);
  }

  get #box() {
    return this.#canvas.getBoundingClientRect();
  }

  get #fitScale() {
    return Math.min(this.#box.width / this.#size[0], this.#box.height / this.#size[1]);
  }

  get #middle() {
    return [this.#box.width / 2, this.#box.height / 2];
  }

  /** `bitmap` is null for a frame that cannot be read. */
  show(bitmap) {
    this.#bitmap?.close();
    this.#bitmap = bitmap;
    const size = bitmap ? [bitmap.width, bitmap.height] : this.#size;
    const resized = String(size) !== String(this.#size);
    this.#size = size;
    if (resized) this.fit();
    else this.#paint();
  }

  toScreen(pixel) {
    return pixel.map((value, axis) => this.#corner[axis] + (value + 0.5) * this.#scale);
  }

  toPixel(screen) {
    return screen.map((value, axis) => (value - this.#corner[axis]) / this.#scale - 0.5);
  }

  screenOf(event) {
    return [event.clientX - this.#box.left, event.clientY - this.#box.top];
  }

  holds(pixel) {
    return this.#bitmap !== null && String(this.clamp(pixel)) === String(pixel);
  }

  clamp(pixel) {
    return pixel.map((value, axis) => Math.max(-0.5, Math.min(value, this.#size[axis] - 0.5)));
  }

  fit() {
    this.#scale = this.#fitScale;
    this.#corner = this.#middle.map(
      (middle, axis) => middle - (this.#size[axis] * this.#scale) / 2,
    );
    this.#fitted = true;
    this.#paint();
  }

  zoom(factor, about = this.#middle) {
    const scale = Math.min(this.#scale * factor, MAX_SCALE);
    if (scale <= this.#fitScale) return this.fit();
    const ratio = scale / this.#scale;
    this.#scale = scale;
    this.pan(about.map((value, axis) => (value - this.#corner[axis]) * (1 - ratio)));
  }

  /** The frame always reaches the middle of the screen, so it cannot be lost. */
  pan(by) {
    this.#corner = this.#middle.map((middle, axis) => {
      const least = middle - this.#size[axis] * this.#scale;
      return Math.max(least, Math.min(this.#corner[axis] + by[axis], middle));
    });
    this.#fitted = false;
    this.#paint();
  }

  /** Pans to a pixel that is off the screen. */
  reveal(pixel) {
    const way = this.toScreen(pixel).map((value, axis) => this.#middle[axis] - value);
    if (way.some((value, axis) => Math.abs(value) > this.#middle[axis])) this.pan(way);
  }

  #paint() {
    const { width, height } = this.#box;
    const canvas = this.#canvas;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    if (this.#bitmap) {
      const context = canvas.getContext('2d');
      context.scale(canvas.width / width, canvas.height / height);
      context.imageSmoothingEnabled = this.#scale < CRISP_SCALE;
      context.drawImage(this.#bitmap, ...this.#corner, ...this.#size.map((n) => n * this.#scale));
    }
    this.#onChange();
  }
}
