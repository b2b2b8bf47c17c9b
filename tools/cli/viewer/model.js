// Reads the schedule data that page_data.cpp embeds in the page. Each table has one array per
// field, and -1 means "none". A span is one step's execution in one iteration.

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

// Indexed by step: its span in the first iteration. Steps that a deadlock blocks get placeholder
// spans, drawn after all the simulated ones.
const firstSpan = new Int32Array(stepCount).fill(-1);
const simulatedSpans = spans.step.length;
const simulatedTime = spans.end.reduce((a, b) => Math.max(a, b), 0);
spans.step.forEach((step, span) => {
  if (spans.iteration[span] === 0) firstSpan[step] = span;
});
for (let step = 0, position = 0; step < stepCount; ++step) {
  if (step === blocks.first[steps.block[step]]) position = 0;
  if (firstSpan[step] >= 0) continue;
  const width = Math.max(simulatedTime / 8, 1);
  firstSpan[step] = spans.step.push(step) - 1;
  spans.iteration.push(0);
  spans.start.push(simulatedTime + width * (position + 0.1));
  spans.end.push(simulatedTime + width * ++position);
}
const isSimulated = (span) => span < simulatedSpans;

// Runs the first iteration with one integer per chunk. `start(rank, index)` gives each input
// chunk's value, and `combine` reduces two values. `visit(step, result, other)` is called for each
// chunk of each step, where `other` is the received value or a local reduction's second operand.
function replay(start, combine, visit) {
  const values = new Int32Array(data.chunkCount);
  data.inputs.forEach(({ firstChunk, chunks, numbered: [first, end] }, rank) => {
    for (let index = first; index < Math.min(chunks, end); ++index)
      values[firstChunk + index] = start(rank, index);
  });
  const messages = new Array(stepCount);
  for (let span = 0; span < simulatedSpans; ++span) {
    const step = spans.step[span];
    const [read, write, sender] = [steps.read[step], steps.write[step], steps.sender[step]];
    if (spans.iteration[span] > 0 || Math.max(read, write, sender) < 0) continue;
    const type = typeOf(step);
    const result = [];
    for (let i = 0; i < steps.count[step]; ++i) {
      const other = sender >= 0 ? messages[sender][i] : type.reduces ? values[write + i] : 0;
      result[i] = combine(other, read >= 0 ? values[read + i] : 0);
      if (write >= 0) values[write + i] = result[i];
      visit(step, result[i], other);
    }
    if (type.sends) messages[step] = result;
  }
}

// Returns the steps that move an input chunk or a reduction that includes it (`touched`), and the
// receives whose message carries it, in order of arrival (`arrivals`).
function followChunk(rank, index) {
  const touched = new Set();
  const arrivals = new Set();
  replay((r, i) => Number(r === rank && i === index), Math.max, (step, result, received) => {
    if (result) touched.add(step);
    if (received && steps.sender[step] >= 0) arrivals.add(step);
  });
  const byTime = (a, b) => spans.end[firstSpan[a]] - spans.end[firstSpan[b]];
  return { touched: [...touched], arrivals: [...arrivals].sort(byTime) };
}

// Returns one of the input chunks that contribute to a step's data, as [rank, index], or null.
function originOf(target) {
  let origin = 0;
  const ranks = data.inputs.length;
  replay((rank, index) => index * ranks + rank + 1, (a, b) => a || b, (step, result) => {
    if (step === target) origin ||= result;
  });
  return origin > 0 ? [(origin - 1) % ranks, Math.floor((origin - 1) / ranks)] : null;
}
