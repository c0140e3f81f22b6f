
function drawHeader() {
  document.title = `${run.suite}: watchbill report`;
  byId("suite").textContent = run.suite;
  Object.assign(byId("state"), { textContent: run.state, className: run.state });
  byId("about").textContent = `${run.allocation} · started ${String(run.start_time).replace("T", " ")}`;
  byId("footer").textContent = `Written by watchbill ${run.version}`;
  const passed = run.steps.filter((step) => step.status === "pass").length;
  // Nodes are sampled less often than steps, so in a brief run a step's own peak says more.
  const peak = Math.max(largest(run.usage, (entry) => entry[3]), largest(run.steps, (step) => step.peak ?? 0));
  const figures = [
    ["Steps passed", `${whole(passed)} of ${whole(run.steps.length)}`],
    ["Wall time", lasting(run.elapsed)],
    ["Critical path", lasting(sum([...critical], (step) => step.took))],
    ["Core time booked", percent(run.core_use)],
    ["Peak memory", size(peak)],
  ];
  if (run.pool.leases) figures.push(["Pieces", whole(run.pool.pieces)]);
  for (const [label, value] of figures) {
    byId("figures").append(make("div", "", make("dt", "", label), make("dd", "", value)));
  }
}

drawHeader();
for (const [id, section] of Object.entries({
  findings: findingsSection,
  failures: failuresSection,
  critical: criticalSection,
  memory: memorySection,
  pool: poolSection,
  pictures: picturesSection,
  steps: stepsSection,
})) {
  const contents = section();
  byId(id).hidden = !contents.length;
  for (const part of contents) byId(id).append(part);
}
drawTimeline();
document.body.dataset.drawn = "true";
