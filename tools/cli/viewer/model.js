// The schedule, as page_data.cpp lays it out: a column for each field, and -1 for "none".

const data = JSON.parse(document.getElementById("data").textContent);
const { blocks, steps, spans } = data;
const stepCount = steps.type.length;

const typeOf = (step) => data.types[steps.type[step]];
const rankOf = (step) => blocks.rank[steps.block[step]];

function formatTime(us, digits = 4) {
  const [scale, unit] = us >= 1e6 ? [1e6, "s"] : us >= 1e3 ? [1e3, "ms"] : [1, "us"];
  return `${Number((us / scale).toPrecision(digits))} ${unit}`;
}

function formatBytes(bytes) {
  const power = Math.min(Math.max(Math.floor(Math.log2(bytes) / 10), 0), 5);
  return `${Number((bytes / 1024 ** power).toPrecision(4))} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

function stepText(step) {
  const type = typeOf(step);
  const range = (buffer, offset) =>
    `${data.buffers[buffer]}[${offset}${steps.count[step] > 1 ? `:${offset + steps.count[step]}` : ""}]`;
  return type.name + (type.reads ? ` ${range(steps.srcBuffer[step], steps.src[step])}` : "") +
    (type.writes ? ` → ${range(steps.dstBuffer[step], steps.dst[step])}` : "");
}

function stepName(step) {
  const block = steps.block[step];
  return `rank ${blocks.rank[block]}, block ${blocks.id[block]}, step ${step - blocks.first[block]}`;
}

// By step: its span in the first pass. The steps that a deadlock holds up get spans of their own,
// after all that can run.
const firstSpan = new Int32Array(stepCount).fill(-1);
const playedSpans = spans.step.length;
const playedTime = spans.end.reduce((a, b) => Math.max(a, b), 0);
spans.step.forEach((step, span) => {
  if (spans.pass[span] === 0) firstSpan[step] = span;
});
for (let step = 0, place = 0; step < stepCount; ++step) {
  if (step === blocks.first[steps.block[step]]) place = 0;
  if (firstSpan[step] >= 0) continue;
  const width = Math.max(playedTime / 8, 1);
  firstSpan[step] = spans.step.push(step) - 1;
  spans.pass.push(0);
  spans.start.push(playedTime + width * (place + 0.1));
  spans.end.push(playedTime + width * ++place);
}
const runs = (span) => span < playedSpans;

// Plays the first pass on numbers. `start` gives each input chunk its own, and `combine` joins two
// in a reduction. `visit` sees each chunk of each step, with what the step makes and what it got.
function replay(start, combine, visit) {
  const cells = new Int32Array(data.cells);
  data.inputs.forEach(({ cell, chunks }, rank) => {
    for (let index = 0; index < chunks; ++index) cells[cell + index] = start(rank, index);
  });
  const messages = new Array(stepCount);
  for (let span = 0; span < playedSpans; ++span) {
    const step = spans.step[span];
    const [read, write, sender] = [steps.read[step], steps.write[step], steps.sender[step]];
    if (spans.pass[span] > 0 || Math.max(read, write, sender) < 0) continue;
    const type = typeOf(step);
    const made = [];
    for (let i = 0; i < steps.count[step]; ++i) {
      const other = sender >= 0 ? messages[sender][i] : type.reduces ? cells[write + i] : 0;
      made[i] = combine(other, read >= 0 ? cells[read + i] : 0);
      if (write >= 0) cells[write + i] = made[i];
      visit(step, made[i], other);
    }
    if (type.sends) messages[step] = made;
  }
}

// The steps that move an input chunk or a sum with it, and the receives among them that it reaches.
function followChunk(rank, index) {
  const touched = new Set();
  const arrivals = new Set();
  replay((r, i) => Number(r === rank && i === index), Math.max, (step, made, got) => {
    if (made) touched.add(step);
    if (got && steps.sender[step] >= 0) arrivals.add(step);
  });
  const byTime = (a, b) => spans.end[firstSpan[a]] - spans.end[firstSpan[b]];
  return { touched: [...touched], arrivals: [...arrivals].sort(byTime) };
}

// One of the input chunks in what a step moves, as [rank, index].
function originOf(wanted) {
  let origin = 0;
  const ranks = data.inputs.length;
  replay((rank, index) => index * ranks + rank + 1, (a, b) => a || b, (step, made) => {
    if (step === wanted) origin ||= made;
  });
  return origin > 0 ? [(origin - 1) % ranks, Math.floor((origin - 1) / ranks)] : null;
}
