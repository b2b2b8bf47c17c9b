// Fills in the page, and keeps the list, the topology and the timeline on the same selection.
// Strings from the schedule are always inserted as text, never as HTML. The URL fragment holds the
// selection: #path, #chunk=RANK,INDEX or #finding=NUMBER.

const $ = (id) => document.getElementById(id);

function add(parent, tag, text = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }, properties));
}

// Shows a table in the side panel. Each row has `cells`, and optionally a `span` to pick on a
// click.
function showList(title, headings, rows) {
  const maxRows = 300;
  $("list-title").textContent = title + (rows.length > maxRows ? ` (the first ${maxRows})` : "");
  $("list").replaceChildren();
  if (rows.length === 0) return;
  const table = add($("list"), "table");
  const head = add(table, "tr");
  for (const heading of headings) add(head, "th", heading);
  for (const { cells, span } of rows.slice(0, maxRows)) {
    const row = add(table, "tr", "", span === undefined ? {} : { className: "link", onclick: () => pick(span) });
    for (const cell of cells) add(row, "td", cell);
  }
}

function pick(span) {
  timeline.picked = span;
  if (span < 0) return timeline.draw();
  timeline.reveal(span);
  const step = spans.step[span];
  const block = steps.block[step];
  const type = typeOf(step);
  $("step").textContent = [
    `${stepName(step)}: ${stepText(step)}`,
    type.receives && `from rank ${blocks.from[block]}`,
    type.sends && `to rank ${blocks.to[block]}`,
    `channel ${blocks.channel[block]}`,
    steps.after[step] >= 0 && `after ${stepName(steps.after[step])}`,
    steps.line[step] > 0 && `line ${steps.line[step]}`,
    isSimulated(span) ? `${formatTime(spans.start[span])} to ${formatTime(spans.end[span])}` : "never runs",
    spans.iteration[span] > 0 && `iteration ${spans.iteration[span]}`,
  ].filter(Boolean).join(" · ");
  const origin = originOf(step);
  if (origin) add($("step"), "button", "Follow this chunk", { onclick: () => go(`chunk=${origin}`) });
}

const pluralize = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const noFocus = { spans: [], arrows: [], badges: [], hops: [], color: "#1c2430" };
const ranksOf = (arrows) => arrows.map((ends) => ends.map((span) => rankOf(spans.step[span])));
const stepRow = (span) => ({
  span,
  cells: [stepName(spans.step[span]), typeOf(spans.step[span]).name,
          isSimulated(span) ? formatTime(spans.start[span]) : "never"],
});

function focusOnLinks() {
  showList("The busiest links", ["link", "GB/s", "carries", "load"], data.links.map((link) => ({
    cells: [`${data.vertices[link.from]} → ${data.vertices[link.to]}`, link.bandwidth,
            formatBytes(link.bytes), `${Math.round(100 * link.load)}%`],
  })));
  return noFocus;
}

function focusOnPath() {
  const arrows = data.path.slice(1).map((span, i) => [data.path[i], span]);
  showList(`The critical path: ${pluralize(data.path.length, "step")}`, ["step", "type", "starts"], data.path.map(stepRow));
  return { ...noFocus, spans: data.path, arrows, hops: ranksOf(arrows) };
}

function focusOnChunk(rank, index) {
  [$("chunk-rank").value, $("chunk-index").value] = [rank, index];
  const chunks = data.inputs[rank]?.chunks ?? 0;
  if (!(index < chunks)) {
    showList(`Rank ${rank} has ${pluralize(chunks, "input chunk")}`, [], []);
    return noFocus;
  }
  const { touched, arrivals } = followChunk(rank, index);
  const arrows = arrivals.map((step) => [firstSpan[steps.sender[step]], firstSpan[step]]);
  showList(`input[${index}] of rank ${rank} makes ${pluralize(arrivals.length, "hop")}`, ["hop", "as", "arrives"],
    arrivals.map((step) => ({
      span: firstSpan[step],
      cells: [`${rankOf(steps.sender[step])} → ${rankOf(step)}`, stepText(step), formatTime(spans.end[firstSpan[step]])],
    })));
  return { ...noFocus, spans: touched.map((step) => firstSpan[step]), arrows, hops: ranksOf(arrows), color: "#c2410c" };
}

function focusOnFinding({ kind, steps: involved }) {
  const badges = involved.map((step) => firstSpan[step]);
  const isCycle = kind === "deadlock";
  const arrows = isCycle || kind === "race" ? badges.map((span, i) => [span, badges[(i + 1) % badges.length]]) : [];
  const title = isCycle ? "The deadlock: each step waits for the next" :
    kind === "race" ? "The two racing steps" : "The steps involved";
  showList(title, ["step", "type", "line"], badges.map((span, i) => ({
    span,
    cells: [`${i + 1}. ${stepName(involved[i])}`, typeOf(involved[i]).name, steps.line[involved[i]]],
  })));
  return { spans: badges, arrows, badges, hops: ranksOf(arrows), color: "#c11f2b" };
}

let selection = "";

function show(requested) {
  selection = requested;
  const [name, value = ""] = selection.split("=");
  const numbers = value.split(",").map(Number);
  const finding = name === "finding" ? data.findings[numbers[0]] : undefined;
  const focus = name === "path" ? focusOnPath() :
    name === "chunk" && numbers.length === 2 ? focusOnChunk(...numbers) :
    finding?.steps.length > 0 ? focusOnFinding(finding) : focusOnLinks();
  $("show-all").setAttribute("aria-pressed", focus === noFocus);
  for (const button of ["path", "chunk"]) $(`show-${button}`).setAttribute("aria-pressed", name === button);
  topology.showHops(focus.hops, focus.color);
  timeline.show(focus, $("only").checked);
}

function go(requested) {
  show(requested);
  location.hash = requested;
}

function fillHeader() {
  document.title = `${data.file} - tutti view`;
  $("file").textContent = data.file;
  $("about").textContent = data.about.join(" · ");
  $("topology-name").textContent = data.topology;
  for (const [label, value] of data.figures) {
    const figure = add($("figures"), "div");
    add(figure, "dt", label);
    add(figure, "dd", value);
  }
  const kinds = spans.step.length > simulatedSpans ? [...Timeline.KINDS, ["never runs", Timeline.STUCK]] : Timeline.KINDS;
  for (const [label, color] of kinds) {
    add($("step-legend"), "span", "", { className: "swatch" }).style.background = color;
    add($("step-legend"), "span", label);
  }
}

function fillFindings() {
  data.findings.forEach((finding, number) => {
    const box = add($("findings"), "details", "", {
      className: `finding ${finding.severity}`, open: number === 0 && finding.severity === "error",
    });
    const summary = add(box, "summary", "", { onclick: () => finding.steps.length > 0 && go(`finding=${number}`) });
    const withLine = ({ line, message }) => (line > 0 ? `line ${line}: ` : "") + message;
    add(summary, "b", `${finding.kind} `);
    add(summary, "span", withLine(finding));
    for (const note of finding.notes) add(box, "p", withLine(note));
    if (finding.help) add(box, "p", `help: ${finding.help}`);
  });
}

function connectControls() {
  $("show-all").onclick = () => go("all");
  $("show-path").onclick = () => go("path");
  $("controls").onsubmit = (event) => {
    event.preventDefault();
    go(`chunk=${$("chunk-rank").value},${$("chunk-index").value}`);
  };
  $("chunk-rank").max = data.inputs.length - 1;
  $("chunk-rank").value = Math.max(data.inputs.findIndex((input) => input.chunks > 0), 0);
  $("only").checked = blocks.id.length > 40;
  $("only").onchange = () => show(selection);
  $("zoom-in").onclick = () => timeline.zoom(0.5);
  $("zoom-out").onclick = () => timeline.zoom(2);
  $("zoom-fit").onclick = () => timeline.setWindow(0, Infinity);
  addEventListener("hashchange", () => {
    if (location.hash.slice(1) !== selection) show(location.hash.slice(1));
  });
}

fillHeader();
fillFindings();
connectControls();
if (stepCount === 0) {
  $("step").textContent = "The schedule has no steps that can be shown on a timeline.";
  $("controls").hidden = $("scroller").hidden = $("step-legend").hidden = true;
}
const topology = new TopologyView($("topology"));
const timeline = new Timeline($("scroller"), $("timeline"), $("extent"), pick);
show(location.hash.slice(1) || "finding=0");
