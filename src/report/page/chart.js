
// A canvas with time along it, which zooms and pans. Its panels, stacked from the top, each have a
// `height`, `draw(chart)` and `describe(chart, time, y)`.

// How many of the first `count` positions pass a test that is true up to some point.
function countWhile(count, test) {
  let [low, high] = [0, count];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

class Chart {
  left = 92;
  axis = 22;
  gap = 12;

  constructor(canvas, panels) {
    Object.assign(this, { canvas, panels, pen: canvas.getContext("2d") });
    this.end = Math.max(run.elapsed, 1);
    [this.from, this.to] = [0, this.end];
    this.listen();
    this.draw();
  }

  x(time) {
    return this.left + ((time - this.from) / (this.to - this.from)) * (this.width - this.left);
  }

  time(x) {
    return this.from + ((x - this.left) / (this.width - this.left)) * (this.to - this.from);
  }

  // Returns whether the view moved.
  view(from, length) {
    const before = [this.from, this.to];
    this.from = Math.max(0, Math.min(from, this.end - length));
    this.to = this.from + length;
    this.frame ??= requestAnimationFrame(() => this.draw());
    return before[0] !== this.from || before[1] !== this.to;
  }

  zoom(factor, around = (this.from + this.to) / 2) {
    const now = this.to - this.from;
    const length = Math.min(this.end, Math.max(second / 1000, now * factor));
    return this.view(around - ((around - this.from) * length) / now, length);
  }

  listen() {
    const { canvas } = this;
    let held = null;
    canvas.addEventListener("wheel", (event) => {
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      // With the whole run in view, scrolling down goes on down the page.
      if (this.zoom(Math.exp(pixels / 400), this.time(event.offsetX))) event.preventDefault();
    }, { passive: false });
    canvas.onpointerdown = (event) => {
      held = this.time(event.offsetX);
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointerup = canvas.onpointercancel = () => (held = null);
    canvas.onpointermove = (event) => {
      if (held !== null) this.view(this.from + held - this.time(event.offsetX), this.to - this.from);
      showTip(event, held === null && this.describe(event.offsetX, event.offsetY));
    };
    canvas.onpointerleave = (event) => showTip(event, null);
    canvas.ondblclick = () => this.view(0, this.end);
    addEventListener("resize", () => this.draw());
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.draw();
  }

  describe(x, y) {
    const panel = this.panels.find(({ top, height }) => y >= top && y < top + height);
    return x >= this.left && panel?.describe(this, this.time(x), y - panel.top);
  }

  text(words, x, y, align = "left", colour = this.theme("faint")) {
    Object.assign(this.pen, { fillStyle: colour, textAlign: align });
    this.pen.fillText(words, x, y);
  }

  // The end of the words, as much as fits.
  fitted(words, room) {
    const fits = (length) => this.pen.measureText(`…${words.slice(-length)}`).width <= room;
    if (this.pen.measureText(words).width <= room) return words;
    const length = countWhile(words.length, (position) => fits(position + 1));
    return length < 4 ? "" : `…${words.slice(-length)}`;
  }

  box(x, y, width, height, colour, opacity = 1) {
    Object.assign(this.pen, { fillStyle: colour, globalAlpha: opacity });
    this.pen.fillRect(x, y, width, height);
    this.pen.globalAlpha = 1;
  }

  // Round times, about a hundred pixels apart, with their labels.
  marks() {
    const least = ((this.to - this.from) / second) * (90 / (this.width - this.left));
    const decade = 10 ** Math.floor(Math.log10(least));
    const steps = least > 10 ? [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200]
                             : [1, 2, 5, 10].map((multiple) => multiple * decade);
    const step = steps.find((one) => one >= least) ?? 86400 * Math.ceil(least / 86400);
    const decimals = Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));
    const marks = [];
    for (let count = Math.ceil(this.from / second / step); count * step * second <= this.to; count++) {
      const fixed = (count * step).toFixed(decimals);
      const label = this.end < 120 * second ? `${fixed} s` : clock(Number(fixed)) + fixed.replace(/^\d+/, "");
      marks.push([this.x(count * step * second), label]);
    }
    return marks;
  }

  draw() {
    const { canvas, pen } = this;
    this.frame = null;
    const style = getComputedStyle(canvas);
    this.theme = (name) => style.getPropertyValue(`--${name}`);
    let height = this.axis;
    for (const panel of this.panels) {
      panel.top = height;
      height += panel.height + this.gap;
    }
    canvas.style.height = `${height}px`;
    this.width = Math.max(canvas.clientWidth, 2 * this.left);
    [canvas.width, canvas.height] = [this.width, height].map((length) => length * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: `11.5px ${this.theme("sans")}`, textBaseline: "middle" });

    const marks = this.marks();
    for (const [x, label] of marks) this.text(label, x, 9, x > this.width - 30 ? "right" : "center");
    for (const panel of this.panels) {
      pen.save();
      pen.translate(0, panel.top);
      this.box(this.left, 0, this.width, panel.height, this.theme("well"));
      for (const [x] of marks) this.box(Math.round(x), 0, 1, panel.height, this.theme("rule"));
      panel.draw(this);
      pen.restore();
    }
    Object.assign(canvas.dataset, { from: this.from / second, to: this.to / second });
  }
}
