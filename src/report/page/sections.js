
// Each function returns what its section holds, or nothing if the section should be left out.

const hint = (text) => make("p", "hint", text);
const stepColumn = ["Step", "", named];

function findingsSection() {
  const link = ({ tone, section, text }) => Object.assign(make("a", tone, text), { href: `#${section}` });
  return run.findings.map(link);
}

function failuresSection() {
  if (!run.failures.length) return [];
  const card = ({ step, details, pieces, rerun }) =>
    make("div", "failure",
      make("h3", "", run.steps[step].path),
      make("p", "", run.steps[step].note ?? ""),
      details ? make("pre", "", details) : "",
      pieces.length ? make("details", "", make("summary", "", "Failed pieces"), make("pre", "", pieces.join("\n"))) : "",
      make("p", "", make("span", "hint", "Rerun it with "), make("code", "", rerun)));
  const list = make("div");
  const others = run.steps.filter((step) => step.status === "fail").length - run.failures.length;
  return [inBatches(list, list, run.failures, card, 5),
          others ? hint(`${whole(others)} more are listed under Steps.`) : ""];
}

function criticalSection() {
  const steps = [...critical];
  const length = sum(steps, (step) => step.took);
  if (!length) return [];
  const waited = new Map(steps.map((step, at) =>
    [step, Math.max(0, step.start - (at ? steps[at - 1].start + steps[at - 1].took : run.began))]));
  return [
    hint(`The longest chain of steps that wait for each other: ${lasting(length)} of the run's ${lasting(run.elapsed)}.`),
    table([
      stepColumn,
      ["When", "picture", (step) => bars([step.start / run.elapsed, step.took / run.elapsed, step.colour])],
      ["Waited", "number", (step) => lasting(waited.get(step))],
      ["Ran", "number", (step) => lasting(step.took)],
      ["Share", "number", (step) => percent(step.took / length)],
    ], steps),
  ];
}

function memorySection() {
  const concern = (step) => ({ too_low: 2, too_high: 1 })[step.flag] ?? 0;
  const extent = (step) => Math.max(step.peak, step.declared ?? 0);
  const steps = run.steps
    .filter((step) => step.peak !== undefined)
    .sort((a, b) => concern(b) - concern(a) || extent(b) - extent(a));
  if (!steps.length) return [];
  const most = largest(steps, extent) || 1;
  const picture = (step) =>
    bars(...(step.declared ? [[0, step.declared / most, `${step.colour}44`]] : []), [0, step.peak / most, step.colour]);
  return [
    hint("The figure to declare leaves a quarter to spare. Badly wrong declarations come first."),
    table([
      stepColumn,
      ["", "picture", picture],
      ["Peak", "number", (step) => size(step.peak)],
      ["Declared", "number", (step) => size(step.declared)],
      ["Declare", "number", (step) => make("span", step.flag, size(step.declare))],
    ], steps),
  ];
}

function poolSection() {
  const steps = run.steps.filter((step) => step.lease);
  if (!steps.length) return [];
  // Bin k holds the pieces that took from 2^(k/2) to 2^((k+1)/2) seconds. All leases share one scale.
  const bins = [...new Set(steps.flatMap((step) => step.lease.durations.map(([bin]) => bin)))];
  const [first, last] = [Math.min(...bins) - 1, Math.max(...bins) + 1];
  const edge = (bin) => duration(Number((2 ** (bin / 2)).toPrecision(2)));
  const spread = ({ lease, colour }) => {
    const counts = new Map(lease.durations);
    const most = Math.max(...counts.values());
    const histogram = make("div", "spread");
    for (let bin = first; counts.size && bin <= last; bin++) {
      const count = counts.get(bin) ?? 0;
      const bar = styled(make("i"), { height: count ? `max(2px, ${(100 * count) / most}%)` : "0", background: colour });
      const column = histogram.appendChild(make("span", "", bar));
      column.onpointermove = (event) => showTip(event, [counted(count, "piece"), `${edge(bin)} to ${edge(bin + 1)}`]);
      column.onpointerleave = (event) => showTip(event, null);
    }
    return histogram;
  };
  const scale = bins.length ? [`← ${edge(first)}`, "Piece durations", `${edge(last + 1)} →`] : [];
  const idle = ({ lease }) =>
    lease.core_seconds ? `${threeFigures(lease.idle_core_seconds)} (${percent(lease.idle_core_seconds / lease.core_seconds)})` : "–";
  const trouble = (count) => make("span", count ? "fail" : "", whole(count));
  return [
    table([
      ["Lease", "", (step) => make("div", "", named(step), ...step.lease.advice.map((text) => make("div", "hint", text)))],
      ["Engine", "word", ({ lease }) => lease.engine],
      ["Workers", "number", ({ lease }) => `${lease.most_workers} of ${lease.target}`],
      ["Lost", "number", ({ lease }) => trouble(lease.workers_lost)],
      ["Pieces", "number", ({ lease }) => whole(lease.pieces)],
      ["Failed", "number", ({ lease }) => trouble(lease.failed)],
      ["Start", "number", ({ lease }) => duration(lease.start_seconds)],
      ["Stop", "number", ({ lease }) => duration(lease.stop_seconds)],
      ["Idle core-s", "number", idle],
      [make("div", "ends", ...scale.map((text) => make("span", "", text))), "picture", spread],
    ], steps),
  ];
}

function picturesSection() {
  const missing = pictures.left_out &&
    hint(`Not included, being missing, of a kind that browsers do not show, or past this page's size: ${pictures.left_out}.`);
  if (!pictures.shown.length) return missing ? [missing] : [];
  const viewer = byId("viewer");
  viewer.onclick = () => viewer.close();
  const thumbnail = ({ step, name, url }) => {
    const image = () => Object.assign(make("img"), { alt: name, src: url });
    const button = make("button", "", image(), make("div", "", name), make("div", "hint", run.steps[step].path));
    button.title = `${run.steps[step].path}: ${name}`;
    button.onclick = () => {
      viewer.replaceChildren(image());
      viewer.showModal();
    };
    return button;
  };
  const gallery = make("div", "gallery");
  return [inBatches(gallery, gallery, pictures.shown, thumbnail, 30), missing];
}

function stepsSection() {
  const order = ["fail", "interrupted", "running", "blocked", "pending", "pass"];
  const steps = [...run.steps].sort(
    (a, b) => order.indexOf(a.status) - order.indexOf(b.status) || (b.took ?? 0) - (a.took ?? 0));
  const time = (ticks) => (ticks === undefined ? "–" : lasting(ticks));
  const holder = make("div");
  const show = () => {
    const wanted = byId("filter").value.toLowerCase();
    holder.replaceChildren(table([
      stepColumn,
      ["Status", "word", (step) => make("span", step.status, step.status)],
      ["Started", "number", (step) => time(step.start)],
      ["Ran", "number", (step) => time(step.took)],
      ["Cores", "number", (step) => (step.lease ? counted(step.lease.most_workers, "worker") : step.cores ?? "–")],
      ["Nodes", "word", (step) => step.nodes ?? ""],
      ["", "", (step) => step.note ?? ""],
    ], steps.filter((step) => step.status === wanted || step.path.toLowerCase().includes(wanted)), 50));
  };
  byId("filter").oninput = show;
  show();
  return [holder];
}
