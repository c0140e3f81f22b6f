// The run's data, and how words, figures and tables are made from it. Text only ever enters the
// page as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const { run, pictures } = JSON.parse(byId("data").textContent);
const second = run.ticks_per_second;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children) element.append(child);
  return element;
}

function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const largest = (items, value) => items.reduce((most, item) => Math.max(most, value(item)), 0);
const whole = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (fraction) => `${Math.round(100 * fraction)}%`;
const threeFigures = (number) => String(Number(number.toPrecision(3)));

function clock(seconds) {
  const two = (number) => String(Math.floor(number)).padStart(2, "0");
  const minutes = Math.floor(seconds / 60);
  const lead = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes % 60)}`;
  return `${lead}:${two(seconds % 60)}`;
}

function duration(seconds) {
  if (seconds >= 59.95) return clock(Math.round(seconds));
  if (seconds >= 1) return `${threeFigures(seconds)} s`;
  if (seconds >= 1e-3 || seconds === 0) return `${threeFigures(seconds * 1e3)} ms`;
  return `${threeFigures(seconds * 1e6)} µs`;
}

const lasting = (ticks) => duration(ticks / second);

function size(mib) {
  if (mib === undefined) return "–";
  if (mib < 1024) return `${mib} MiB`;
  return mib < 1024e3 ? `${threeFigures(mib / 1024)} GiB` : `${threeFigures(mib / 2 ** 20)} TiB`;
}

// Red is kept for failures.
const palette = ["#3b7dc4", "#1f9e8e", "#d98f1f", "#8565c4", "#5b9e3f", "#bf5fa3", "#2f9fc2", "#96794f"];
const alarming = { fail: "#d63c49", interrupted: "#8391a2" };
run.steps
  .filter((step) => step.start !== undefined)
  .sort((a, b) => a.start - b.start)
  .forEach((step, position) => {
    step.colour = alarming[step.status] ?? palette[position % palette.length];
  });

const swatch = (colour) => styled(make("span", "swatch"), { background: colour ?? "var(--rule)" });
const named = (step) => make("span", "named", swatch(step.colour), make("span", "", step.path));

// Each is [start, length, colour], the first two as fractions of the cell.
function bars(...spans) {
  const bar = ([start, length, background]) =>
    styled(make("i"), { left: `${100 * start}%`, width: `${100 * length}%`, background });
  return make("div", "bars", ...spans.map(bar));
}

// Draws items a batch at a time, so that ten thousand of them cost nothing until they are asked for.
function inBatches(holder, list, items, draw, batch) {
  const more = make("button");
  let shown = 0;
  const show = (count) => {
    for (const item of items.slice(shown, shown + count)) list.append(draw(item));
    shown = Math.min(items.length, shown + count);
    more.textContent = `Show more (${whole(items.length - shown)} left)`;
    more.hidden = shown === items.length;
  };
  more.onclick = () => show(Math.max(100, shown));
  show(batch);
  return make("div", "rows", holder, more);
}

// Each column is [heading, class, what to show for an item].
function table(columns, items, batch = 12) {
  const row = (tag, content) =>
    make("tr", "", ...columns.map((column) => make(tag, column[1], content(column))));
  const body = make("tbody");
  const holder = make("table", "", make("thead", "", row("th", (column) => column[0])), body);
  return inBatches(holder, body, items, (item) => row("td", (column) => column[2](item)), batch);
}

function showTip(event, lines) {
  const tip = byId("tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(...lines.filter(Boolean).map((line) => make("div", "", line)));
  const beside = (at, length, limit) => Math.max(0, at + 14 + length < limit ? at + 14 : at - 14 - length);
  tip.style.left = "0";
  tip.style.left = `${beside(event.clientX, tip.offsetWidth, innerWidth)}px`;
  tip.style.top = `${beside(event.clientY, tip.offsetHeight, innerHeight)}px`;
}
