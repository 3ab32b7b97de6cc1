// Zooming and panning several stages as one, by wheel, drag, pinch or keys.

const MOST_ZOOM = 64, ZOOM_STEP = 1.5, PAN_STEP = 60;

class Zoom {
  // The middle of the view as fractions of the image, and the magnification over the whole image.
  #x = 0.5; #y = 0.5; #times = 1;
  #stages = [];
  #pointers = new Map();
  #resizes = new ResizeObserver(() => this.#draw());

  constructor(onMove) {
    this.onMove = onMove;
  }

  // stages: pairs of an element and its image's size.
  attach(stages) {
    this.#resizes.disconnect();
    this.#stages = stages;
    for (const [svg, size] of stages) {
      this.#resizes.observe(svg);
      svg.addEventListener("wheel", (event) => {
        event.preventDefault();
        this.#around(svg, size, [event.clientX, event.clientY], Math.exp(-clamp(event.deltaY, -120, 120) / 300));
      }, { passive: false });
      svg.ondblclick = (event) => this.#around(svg, size, [event.clientX, event.clientY], ZOOM_STEP ** 2);
      svg.onpointerdown = (event) => {
        svg.setPointerCapture(event.pointerId);
        this.#pointers.set(event.pointerId, [event.clientX, event.clientY]);
      };
      svg.onpointermove = (event) => this.#drag(svg, size, event);
      svg.onpointerup = svg.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    }
  }

  get times() { return this.#times; }

  toString() { return [this.#x, this.#y, this.#times].map((value) => Number(value.toFixed(4))).join("_"); }

  set(x, y, times) {
    [this.#x, this.#y, this.#times] = [clamp(x, 0, 1), clamp(y, 0, 1), clamp(times, 1, MOST_ZOOM)];
    this.#draw();
  }

  move(x, y, times) {
    this.set(x, y, times);
    this.onMove();
  }

  scale(factor) { this.move(this.#x, this.#y, this.#times * factor); }

  // By pixels of the screen.
  pan(across, down, [svg, size] = this.#stages[0]) {
    const scale = this.#scaleOf(svg, size);
    this.move(this.#x + across / scale / size[0], this.#y + down / scale / size[1], this.#times);
  }

  // So that these bounds fill half of the first stage.
  focus(bounds) {
    const [svg, size] = this.#stages[0], [left, top, right, bottom] = bounds.map((edge, index) => clamp(edge, 0, size[index % 2]));
    const wanted = Math.min(svg.clientWidth / Math.max(right - left, 40), svg.clientHeight / Math.max(bottom - top, 40)) / 2;
    this.set((left + right) / 2 / size[0], (top + bottom) / 2 / size[1], wanted * this.#times / this.#scaleOf(svg, size) || 1);
  }

  #scaleOf(svg, size) { return this.#times * Math.min(svg.clientWidth / size[0], svg.clientHeight / size[1]); }

  // The point under the pointer stays where it is.
  #around(svg, size, point, factor) {
    const frame = svg.getBoundingClientRect(), times = clamp(this.#times * factor, 1, MOST_ZOOM);
    const part = (1 - this.#times / times) / this.#scaleOf(svg, size);
    const offset = [point[0] - frame.x - frame.width / 2, point[1] - frame.y - frame.height / 2];
    this.move(this.#x + part * offset[0] / size[0], this.#y + part * offset[1] / size[1], times);
  }

  #drag(svg, size, event) {
    const before = this.#pointers.get(event.pointerId), now = [event.clientX, event.clientY];
    if (!before) return;
    this.#pointers.set(event.pointerId, now);
    const other = [...this.#pointers.values()].find((each) => each !== now);
    const apart = (point) => Math.hypot(point[0] - other[0], point[1] - other[1]) || 1;
    if (other) this.#around(svg, size, other, apart(now) / apart(before));
    else this.pan(before[0] - now[0], before[1] - now[1], [svg, size]);
  }

  #draw() {
    this.#stages.forEach(([svg, size], index) => {
      const scale = this.#scaleOf(svg, size);
      if (!(scale > 0)) return;
      const seen = [svg.clientWidth / scale, svg.clientHeight / scale];
      const middle = [this.#x, this.#y].map((value, way) => (seen[way] >= size[way] ? 0.5 : clamp(value, seen[way] / size[way] / 2, 1 - seen[way] / size[way] / 2)));
      if (!index) [this.#x, this.#y] = middle;
      framed(svg, [...middle.map((value, way) => value * size[way] - seen[way] / 2), ...seen], svg.clientWidth);
    });
  }
}
