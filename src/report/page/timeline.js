
// The chart's panels: who held each core, and the cores and memory in use.

const critical = new Set(run.critical.map((position) => run.steps[position]));

const bookings = run.bookings.map(([step, node, cores, start, end, worker, loss, spans]) => {
  for (let at = 4; at < spans.length; at += 4) spans[at] += spans[at - 4];
  return { step: run.steps[step], node, cores, start, end, worker, loss, spans };
});

class CorePanel {
  constructor() {
    this.onlyCritical = false;
    this.choose(null);
  }

  // Lays out one node's cores, or with null every node's.
  choose(chosen) {
    const shown = chosen === null ? run.nodes : [run.nodes[chosen]];
    const gap = shown.length > 40 ? 0 : 6;
    this.row = Math.min(30, 440 / Math.max(1, sum(shown, (node) => node.cores)));
    if (this.row > 3) this.row = Math.floor(this.row);
    this.tops = new Map();
    let top = 0;
    for (const node of shown) {
      this.tops.set(node, top);
      top += node.cores * this.row + gap;
    }
    this.gap = gap;
    this.height = Math.max(top - gap, 1);
  }

  // [y, height] of each run of neighbouring cores.
  bands({ node, cores }) {
    const top = this.tops.get(run.nodes[node]);
    const bands = [];
    for (let at = 0; top !== undefined && at < cores.length; at += 2) {
      bands.push([top + cores[at] * this.row, cores[at + 1] * this.row]);
    }
    return bands;
  }

  draw(chart) {
    this.drawNodes(chart);
    const began = chart.x(run.began);
    if (began > chart.left + 70) {
      chart.text("starting", (chart.left + Math.min(began, chart.width)) / 2, Math.min(15, this.height / 2), "center");
    }
    for (const booking of bookings) {
      if (booking.end < chart.from || booking.start > chart.to) continue;
      for (const [y, height] of this.bands(booking)) {
        this.drawBooking(chart, booking, y, this.row > 3 ? height - 1 : height);
      }
    }
  }

  drawNodes(chart) {
    let labelled = -Infinity;
    for (const [node, top] of this.tops) {
      chart.box(chart.left, top + node.cores * this.row, chart.width, this.gap, chart.theme("card"));
      if (top - labelled < 14) continue;
      labelled = top;
      const numbered = this.row >= 12;
      const name = chart.fitted(node.name, chart.left - (numbered ? 28 : 8));
      chart.text(name, 0, top + Math.max(7, this.row / 2), "left", chart.theme(node.lost ? "bad" : "ink"));
      for (let core = 0; numbered && core < node.cores; core++) {
        chart.text(core, chart.left - 8, top + (core + 0.5) * this.row, "right");
      }
    }
  }

  drawBooking(chart, booking, y, height) {
    const { step, spans } = booking;
    const strength = this.onlyCritical && !critical.has(step) ? 0.15 : 1;
    const fill = (start, end, opacity) => {
      const x = Math.max(chart.left, chart.x(start));
      const width = Math.min(chart.width, chart.x(end)) - x;
      chart.box(x, y, width > 3 ? width - 1 : Math.max(width, 0.5), height, step.colour, opacity * strength);
      return [x, width];
    };
    const [x, width] = fill(booking.start, booking.end, step.lease ? 0.22 : 1);
    if (!step.lease && height >= 11 && width > 36 && strength === 1) {
      chart.text(chart.fitted(step.path, width - 12), x + 6, y + height / 2, "left", "#fff");
    }

    // Pieces too narrow to tell apart are drawn as one.
    const pixel = (chart.to - chart.from) / chart.width;
    let [start, end] = [null, null];
    for (let at = 0; at < spans.length && spans[at] <= chart.to; at += 4) {
      const finish = spans[at] + spans[at + 1];
      if (finish < chart.from) continue;
      if (start !== null && (spans[at] - end > pixel || spans[at + 1] > 5 * pixel)) {
        fill(start, end, 1);
        start = null;
      }
      [start, end] = start === null ? [spans[at], finish] : [start, Math.max(end, finish)];
    }
    if (start !== null) fill(start, end, 1);
    if (booking.loss && booking.end <= chart.to) {
      chart.box(chart.x(booking.end) - 2, y, 3, height, chart.theme("ink"));
    }
  }

  describe(chart, time, y) {
    const slack = (chart.to - chart.from) / chart.width;
    const under = (one) => this.bands(one).some(([top, height]) => y >= top && y < top + height);
    const within = (margin) =>
      bookings.findLast((one) => one.start - margin <= time && time <= one.end + margin && under(one));
    const booking = within(0) ?? within(2 * slack);
    if (!booking) return null;
    const { step, spans, worker } = booking;
    const node = run.nodes[booking.node].name;
    const lines = [step.path, `${step.status}, ${lasting(step.took)}, from ${lasting(step.start)}`];
    if (worker === null) {
      lines.push(`${step.lease ? "driver, " : ""}${counted(step.cores, "core")} on ${step.nodes}`,
                 step.gpus && counted(step.gpus, "GPU"));
    } else {
      const at = 4 * (countWhile(spans.length / 4, (one) => spans[4 * one] <= time + slack) - 1);
      const busy = at >= 0 && time - slack <= spans[at] + spans[at + 1];
      const name = busy && run.names[spans[at + 3]];
      lines.push(`worker ${worker} on ${node}${booking.loss ? `, which ${booking.loss}` : ""}`,
                 busy ? `${name ? `${name}: ` : ""}${counted(spans[at + 2], "piece")} in ${lasting(spans[at + 1])}`
                      : "no piece running");
    }
    return [...lines,
            step.peak !== undefined && `memory: peak ${size(step.peak)}, declared ${step.declared ? size(step.declared) : "none"}`,
            critical.has(step) && "on the critical path",
            step.note];
  }
}

// Each series is [label, column of run.usage, opacity].
class UsagePanel {
  height = 52;

  constructor(title, capacity, format, series) {
    Object.assign(this, { title, capacity, format, series });
    this.ceiling = Math.max(1, capacity, ...series.map(([, column]) => largest(run.usage, (one) => one[column])));
  }

  entryAt(time) {
    return Math.max(0, countWhile(run.usage.length, (at) => run.usage[at][0] <= time) - 1);
  }

  draw(chart) {
    const { pen } = chart;
    chart.text(this.title, 0, 8, "left", chart.theme("ink"));
    chart.text(`of ${this.format(this.capacity)}`, 0, 23);
    for (const [, column, opacity] of this.series) {
      // One level for each column of pixels: a path through every entry is slow to fill.
      pen.beginPath();
      pen.moveTo(chart.left, this.height);
      for (let x = chart.left, at = this.entryAt(chart.from); x < chart.width; x++) {
        let level = run.usage[at][column];
        while (run.usage[at + 1]?.[0] <= chart.time(x + 1)) level = Math.max(level, run.usage[++at][column]);
        const y = this.height * (1 - level / this.ceiling);
        pen.lineTo(x, y);
        pen.lineTo(x + 1, y);
      }
      pen.lineTo(chart.width, this.height);
      Object.assign(pen, { fillStyle: chart.theme("accent"), globalAlpha: opacity });
      pen.fill();
    }
  }

  describe(chart, time) {
    const entry = run.usage[this.entryAt(time)];
    return [`${this.title} at ${lasting(time)}`,
            ...this.series.map(([label, column]) => `${this.format(entry[column])} ${label}`)];
  }
}

function drawTimeline() {
  const cores = new CorePanel();
  const chart = new Chart(byId("plot"), [
    cores,
    new UsagePanel("Cores", sum(run.nodes, (node) => node.cores), whole, [["booked", 1, 0.4]]),
    new UsagePanel("Memory", sum(run.nodes, (node) => node.memory), size, [["booked", 2, 0.4], ["used", 3, 1]]),
  ]);
  run.nodes.forEach((node, position) => byId("node").add(new Option(node.name, position)));
  byId("node").hidden = run.nodes.length < 2;
  byId("node").onchange = ({ target }) => {
    cores.choose(target.value === "" ? null : Number(target.value));
    chart.draw();
  };
  byId("only-critical").onchange = ({ target }) => {
    cores.onlyCritical = target.checked;
    chart.draw();
  };
  byId("zoom-in").onclick = () => chart.zoom(0.5);
  byId("zoom-out").onclick = () => chart.zoom(2);
  byId("zoom-reset").onclick = () => chart.view(0, chart.end);

  // With more steps than colours, a colour no longer names one.
  const ran = run.steps.filter((step) => step.colour).sort((a, b) => a.start - b.start);
  const key = make("span", "", "Solid is running or used; pale is only booked.");
  byId("legend").append(...(ran.length <= palette.length ? ran.map(named) : []), key);
}
