// Draws the timeline on a canvas, with one row per thread block. Only the visible rows are drawn,
// with at most one bar per pixel, so the cost of drawing does not grow with the schedule.

class Timeline {
  static GUTTER = 150;
  static AXIS = 20;
  static KINDS = [
    ["send", "#3f7fc4", (type) => type.sends && !type.receives],
    ["receive", "#4aa579", (type) => type.receives && !type.sends && !type.reduces],
    ["reduce", "#e0953a", (type) => type.reduces],
    ["relay", "#8a6fc9", (type) => type.receives],
    ["copy", "#8792a2", () => true],
  ];
  static STUCK = "#d5d9e0";

  constructor(scroller, canvas, extent, onPick) {
    Object.assign(this, { scroller, canvas, extent, onPick });
    this.colors = data.types.map((type) => Timeline.KINDS.find((kind) => kind[2](type))[1]);
    this.spansOf = blocks.id.map(() => []);
    spans.step.forEach((step, span) => this.spansOf[steps.block[step]].push(span));
    this.end = spans.end.reduce((a, b) => Math.max(a, b), 1e-3) * 1.01;
    [this.from, this.to] = [0, this.end];
    this.picked = -1;
    this.listen();
  }

  // Shows a focus: its `spans` are highlighted, its `arrows` join pairs of spans, and its `badges`
  // are spans that get a number.
  show(focus, onlyInvolved) {
    this.focus = focus;
    this.highlighted = new Set(focus.spans);
    const involved = new Set(focus.spans.map((span) => steps.block[spans.step[span]]));
    this.rows = [...blocks.id.keys()].filter(
      (block) => !onlyInvolved || involved.size === 0 || involved.has(block));
    this.rowOf = new Map(this.rows.map((block, row) => [block, row]));
    this.resize();
    if (focus.spans.length > 0) this.reveal(focus.spans[0]);
  }

  resize() {
    const { clientWidth: width, clientHeight: height } = this.scroller;
    Object.assign(this, { width, height });
    const availableHeight = height - Timeline.AXIS;
    this.rowHeight = Math.max(4, Math.min(30, Math.floor(availableHeight / Math.max(this.rows.length, 1))));
    this.extent.style.height = `${Math.max(this.rows.length * this.rowHeight - availableHeight, 0)}px`;
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    Object.assign(this.canvas.style, { width: `${width}px`, height: `${height}px` });
    this.draw();
  }

  xOf(time) {
    return Timeline.GUTTER + (time - this.from) / (this.to - this.from) * (this.width - Timeline.GUTTER);
  }

  timeAt(x) {
    return this.from + (x - Timeline.GUTTER) / (this.width - Timeline.GUTTER) * (this.to - this.from);
  }

  yOf(row) {
    return Timeline.AXIS + row * this.rowHeight - this.scroller.scrollTop;
  }

  middleOf(span) {
    return this.yOf(this.rowOf.get(steps.block[spans.step[span]]) + 0.5);
  }

  setWindow(from, length) {
    length = Math.min(Math.max(length, this.end * 1e-7), this.end);
    this.from = Math.min(Math.max(from, 0), this.end - length);
    this.to = this.from + length;
    this.draw();
  }

  zoom(factor, time = (this.from + this.to) / 2) {
    this.setWindow(time - (time - this.from) * factor, (this.to - this.from) * factor);
  }

  reveal(span) {
    const y = this.middleOf(span);
    if (y < Timeline.AXIS || y > this.height) this.scroller.scrollTop += y - this.height / 2;
    const length = this.to - this.from;
    const isSeen = spans.end[span] >= this.from && spans.start[span] <= this.to;
    this.setWindow(isSeen ? this.from : spans.start[span] - length / 2, length);
  }

  // Returns the index in `list` of the first span that ends at or after `time`, by binary search.
  static lowerBound(list, time) {
    let [low, high] = [0, list.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (spans.end[list[middle]] < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  spanAt(x, y) {
    const list = this.spansOf[this.rows[Math.floor((y - this.yOf(0)) / this.rowHeight)]];
    if (!list || x < Timeline.GUTTER || y < Timeline.AXIS) return -1;
    const near = [0, 4].map((slack) => list[Timeline.lowerBound(list, this.timeAt(x - slack))]);
    return near.find((span) => this.xOf(spans.start[span]) <= x + 1) ?? -1;
  }

  listen() {
    let drag = null;
    this.canvas.addEventListener("pointerdown", (event) => {
      drag = { x: event.clientX, from: this.from, moved: false };
    });
    this.canvas.addEventListener("pointermove", (event) => {
      const span = this.spanAt(event.offsetX, event.offsetY);
      this.canvas.title = span < 0 ? "" : `${stepName(spans.step[span])}: ${stepText(spans.step[span])}`;
      if (!drag || event.buttons === 0) return;
      drag.moved ||= Math.abs(event.clientX - drag.x) > 3;
      const shift = this.timeAt(drag.x) - this.timeAt(event.clientX);
      if (drag.moved) this.setWindow(drag.from + shift, this.to - this.from);
    });
    this.canvas.addEventListener("click", (event) => {
      if (!drag?.moved) this.onPick(this.spanAt(event.offsetX, event.offsetY));
      drag = null;
    });
    this.canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.shiftKey) return;
      event.preventDefault();
      this.zoom(Math.exp((event.deltaY || event.deltaX) / 400), this.timeAt(event.offsetX));
    }, { passive: false });
    this.scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.resize()).observe(this.scroller);
  }

  draw() {
    const context = this.canvas.getContext("2d");
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, this.width, this.height);
    context.font = "11px system-ui, sans-serif";
    context.textBaseline = "middle";
    const first = Math.floor(this.scroller.scrollTop / this.rowHeight);
    const end = Math.min(first + Math.ceil(this.height / this.rowHeight), this.rows.length);
    for (let row = first; row < end; ++row) this.drawRow(context, row);
    this.drawFocus(context);
    this.drawLabels(context, first, end);
    this.drawAxis(context);
  }

  drawRow(context, row) {
    const block = this.rows[row];
    if (blocks.rank[block] % 2 === 1) {
      context.fillStyle = "#f3f5f9";
      context.fillRect(0, this.yOf(row), this.width, this.rowHeight);
    }
    context.globalAlpha = this.highlighted.size > 0 ? 0.25 : 1;
    const list = this.spansOf[block];
    for (let at = Timeline.lowerBound(list, this.from); spans.start[list[at]] <= this.to;) {
      const right = this.drawSpan(context, list[at]);
      at = Math.max(at + 1, Timeline.lowerBound(list, this.timeAt(right + 1)));
    }
    context.globalAlpha = 1;
  }

  boxOf(span) {
    const left = Math.max(this.xOf(spans.start[span]), -10);
    const width = Math.max(Math.min(this.xOf(spans.end[span]), this.width + 10) - left, 2);
    const height = this.rowHeight - (this.rowHeight > 12 ? 4 : 1);
    return [left, this.middleOf(span) - height / 2, width > 4 ? width - 1 : width, height];
  }

  // Draws one span, and returns the x coordinate of its right edge.
  drawSpan(context, span) {
    const [x, y, width, height] = this.boxOf(span);
    const step = spans.step[span];
    context.fillStyle = isSimulated(span) ? this.colors[steps.type[step]] : Timeline.STUCK;
    context.fillRect(x, y, width, height);
    if (height >= 10 && width > 24) {
      const left = Math.max(x, Timeline.GUTTER) + 3;
      const label = [stepText(step), typeOf(step).name].find(
        (text) => left + context.measureText(text).width < x + width);
      context.fillStyle = isSimulated(span) ? "#fff" : "#1c2430";
      context.fillText(label ?? "", left, y + height / 2);
    }
    return x + width;
  }

  drawFocus(context) {
    const { arrows, badges, color } = this.focus;
    const isVisible = (span) => Math.abs(this.middleOf(span) - this.height / 2) < this.height;
    for (const span of this.highlighted) if (isVisible(span)) this.drawSpan(context, span);

    context.strokeStyle = color;
    context.lineWidth = badges.length > 0 ? 2 : 1;
    for (const [from, to] of arrows.slice(0, 5000)) this.drawArrow(context, from, to);
    badges.forEach((span, number) => {
      if (!isVisible(span)) return;
      const [x, y, width, height] = this.boxOf(span);
      context.strokeRect(x, y, width, height);
      const label = String(number + 1);
      const size = context.measureText(label).width + 8;
      context.fillStyle = color;
      context.fillRect(x - size, y + height / 2 - 7, size, 14);
      context.fillStyle = "#fff";
      context.fillText(label, x - size + 4, y + height / 2);
    });
    context.strokeStyle = "#000";
    context.lineWidth = 2;
    if (this.picked >= 0) context.strokeRect(...this.boxOf(this.picked));
  }

  // A wait arrow curves to a side that depends on its direction, so that both arrows are visible
  // when two steps wait for each other.
  drawArrow(context, from, to) {
    const isWait = this.focus.badges.length > 0;
    const middle = (span) => (spans.start[span] + spans.end[span]) / 2;
    const [x0, y0] = [this.xOf(isWait ? middle(from) : spans.end[from]), this.middleOf(from)];
    const [x1, y1] = [this.xOf(isWait ? middle(to) : spans.start[to]), this.middleOf(to)];
    const x = (x0 + x1) / 2 + (isWait ? Math.sign(y1 - y0) * 24 : 0);
    const angle = Math.atan2((y1 - y0) / 2, x1 - x);
    const head = isWait ? 9 : 5;
    context.beginPath();
    context.moveTo(x0, y0);
    context.quadraticCurveTo(x, (y0 + y1) / 2, x1, y1);
    for (const turn of [0.45, -0.45]) {
      context.moveTo(x1, y1);
      context.lineTo(x1 - head * Math.cos(angle + turn), y1 - head * Math.sin(angle + turn));
    }
    context.stroke();
  }

  drawLabels(context, first, end) {
    context.fillStyle = "#fff";
    context.fillRect(0, 0, Timeline.GUTTER, this.height);
    for (let row = first, nextLabelY = 0; row < end; ++row) {
      const block = this.rows[row];
      const y = this.yOf(row);
      if ((row === first || blocks.rank[this.rows[row - 1]] !== blocks.rank[block]) && y >= nextLabelY) {
        context.fillStyle = "#d9dee6";
        context.fillRect(0, y, Timeline.GUTTER, 1);
        context.fillStyle = "#1c2430";
        const top = Math.max(y, Timeline.AXIS);
        context.fillText(`rank ${blocks.rank[block]}`, 4, top + Math.max(this.rowHeight / 2, 7));
        nextLabelY = top + 12;
      }
      if (this.rowHeight < 11) continue;
      const [from, to] = [blocks.from[block], blocks.to[block]];
      context.fillStyle = "#5b6676";
      context.fillText(`b${blocks.id[block]} ${from < 0 ? "" : `←${from}`} ${to < 0 ? "" : `→${to}`}`,
                   60, y + this.rowHeight / 2, Timeline.GUTTER - 64);
    }
  }

  drawAxis(context) {
    context.fillStyle = "#fff";
    context.fillRect(0, 0, this.width, Timeline.AXIS);
    const rough = (this.to - this.from) * 90 / Math.max(this.width - Timeline.GUTTER, 90);
    const power = 10 ** Math.floor(Math.log10(rough));
    const tick = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
    const last = spans.step.length > simulatedSpans ? Math.min(this.to, simulatedTime) : this.to;
    context.fillStyle = "#5b6676";
    for (let number = Math.ceil(this.from / tick); number * tick <= last; ++number) {
      context.fillRect(this.xOf(number * tick), 6, 1, Timeline.AXIS - 6);
      context.fillText(formatTime(number * tick, 9), this.xOf(number * tick) + 4, 10);
    }
    context.fillRect(0, Timeline.AXIS - 1, this.width, 0.5);
  }
}
