// Draws the topology as SVG. The two directions of a link curve to opposite sides, and each is
// shaded by its load.

class TopologyView {
  static WIDTH = 440;
  static HEIGHT = 400;
  static MAX_DRAWN = 4000;

  constructor(svg) {
    this.svg = svg;
    this.ranks = data.nodes.flat().length;
    this.positions = data.vertices.map(() => [TopologyView.WIDTH / 2, TopologyView.HEIGHT / 2]);
    this.radius = Math.max(Math.min(13, this.placeRanks() * 0.36), 1.2);
    this.placeSwitches();
    this.linkLayer = this.add(svg, "g", {});
    this.hopLayer = this.add(svg, "g", {});
    this.drawLinks();
    this.drawVertices();
  }

  add(parent, tag, attributes, text) {
    const child = parent.appendChild(document.createElementNS(this.svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
    if (text !== undefined) child.textContent = text;
    return child;
  }

  // Returns the length of a row if the ranks are linked as a grid or a torus, or else undefined.
  rowLength() {
    const across = data.links.filter(({ from, to }) => from === 0 && to > 1 && to < this.ranks);
    const fits = (row) => ({ from, to }) =>
      [1, row - 1, row, this.ranks - row].includes(Math.abs(from - to));
    return across.length > 4 || this.ranks < 9 ? undefined : across.map(({ to }) => to).find(
      (row) => this.ranks % row === 0 && data.links.every(fits(row)));
  }

  // Places the ranks on a grid, or on one circle per node. Returns the distance between neighbors.
  placeRanks() {
    const [width, height] = [TopologyView.WIDTH, TopologyView.HEIGHT];
    const row = data.nodes.length === 1 ? this.rowLength() : undefined;
    if (row) {
      const [dx, dy] = [width / (row + 0.4), height / (this.ranks / row + 0.4)];
      for (let rank = 0; rank < this.ranks; ++rank)
        this.positions[rank] = [dx * (rank % row + 0.7), dy * (Math.floor(rank / row) + 0.7)];
      return Math.min(dx, dy);
    }
    const onCircle = ([x, y], radius, turn) =>
      [x + radius * Math.sin(2 * Math.PI * turn), y - radius * Math.cos(2 * Math.PI * turn)];
    const count = data.nodes.length;
    const outer = height / 2 - 18;
    const half = Math.sin(Math.PI / count);
    const inner = count === 1 ? outer : 0.84 * outer * half / (1 + half);
    data.nodes.forEach((node, number) => {
      const center = onCircle([width / 2, height / 2], outer - inner + (count === 2 ? 18 : 0),
                           (number - 0.5) / count);
      node.forEach((rank, index) => {
        this.positions[rank] = onCircle(center, inner, (index + 0.5) / node.length);
      });
    });
    return 2 * Math.PI * inner / Math.max(...data.nodes.map((node) => node.length));
  }

  // Moves each switch to the centroid of its neighbors, and then outward along a spiral until it
  // overlaps no other vertex.
  placeSwitches() {
    const neighbors = data.vertices.map(() => []);
    for (const { from, to } of data.links) {
      neighbors[from].push(to);
      neighbors[to].push(from);
    }
    for (let round = 0; round < 20; ++round)
      for (let vertex = this.ranks; vertex < this.positions.length; ++vertex) {
        const near = neighbors[vertex].map((other) => this.positions[other]);
        if (near.length > 0)
          this.positions[vertex] = [0, 1].map((i) => near.reduce((sum, p) => sum + p[i], 0) / near.length);
      }
    const taken = this.positions.slice(0, this.ranks);
    for (const position of this.positions.slice(this.ranks, 512)) {
      const [x, y] = position;
      const isTooClose = (other) => Math.hypot(other[0] - position[0], other[1] - position[1]) < 2.6 * this.radius;
      for (let turn = 1; turn < 40 && taken.some(isTooClose); ++turn) {
        position[0] = x + this.radius * Math.sqrt(turn) * Math.cos(2.4 * turn);
        position[1] = y + this.radius * Math.sqrt(turn) * Math.sin(2.4 * turn);
      }
      taken.push(position);
    }
  }

  // Draws a curved arrow. Returns its path element, and a point on it for a label.
  arrow(layer, from, to, color, width, bend) {
    const [a, b] = [this.positions[from], this.positions[to]];
    const middle = [(a[0] + b[0]) / 2 - (b[1] - a[1]) * bend, (a[1] + b[1]) / 2 + (b[0] - a[0]) * bend];
    const angle = Math.atan2(b[1] - middle[1], b[0] - middle[0]);
    const back = ([x, y], length, turn) =>
      [x - length * Math.cos(angle + turn), y - length * Math.sin(angle + turn)];
    const tip = back(b, this.radius + 1, 0);
    const head = Math.min(3 + 2 * width, this.radius * 0.7);
    const path = this.add(layer, "path", {
      d: `M${a} Q${middle} ${tip} M${back(tip, head, 0.4)} L${tip} L${back(tip, head, -0.4)}`,
      fill: "none", stroke: color, "stroke-width": width,
    });
    const t = 0.62;
    return [path, [0, 1].map((i) => (1 - t) ** 2 * a[i] + 2 * t * (1 - t) * middle[i] + t * t * b[i])];
  }

  static shade(load) {
    const stops = [[201, 220, 239], [79, 134, 198], [20, 40, 90]];
    const half = load < 0.5 ? 0 : 1;
    const part = 2 * load - half;
    return `rgb(${stops[half].map((from, i) => Math.round(from + (stops[half + 1][i] - from) * part))})`;
  }

  drawLinks() {
    const links = data.links.slice(0, TopologyView.MAX_DRAWN);
    const widest = Math.max(...links.map((link) => link.bandwidth));
    const scale = Math.min(1, this.radius / 9, 14 / Math.sqrt(links.length));
    const labels = [];
    for (const link of [...links].reverse()) {
      const width = scale * (0.9 + 1.7 * Math.sqrt(link.bandwidth / widest));
      const color = link.load > 0 ? TopologyView.shade(link.load) : "#c3c9d2";
      const [path, labelPosition] = this.arrow(this.linkLayer, link.from, link.to, color, width, 0.09);
      if (link.load === 0) path.setAttribute("stroke-dasharray", "3 3");
      this.add(path, "title", {}, `${data.vertices[link.from]} → ${data.vertices[link.to]}: ` +
        `${link.bandwidth} GB/s, carries ${formatBytes(link.bytes)}`);
      if (link.load > 0 && links.length <= 40) labels.push([labelPosition, `${Math.round(100 * link.load)}%`]);
    }
    for (const [[x, y], text] of labels) this.add(this.linkLayer, "text", { x, y, class: "load" }, text);
  }

  drawVertices() {
    const r = this.radius;
    this.positions.forEach(([x, y], vertex) => {
      const name = data.vertices[vertex];
      const isRank = vertex < this.ranks;
      const label = name.length > 10 ? `${name.slice(0, 9)}…` : name;
      const size = r * (isRank ? (name.length > 2 ? 0.8 : 1) : 0.7);
      const half = size < 5 ? r : Math.max(r, 0.32 * size * label.length + 2);
      const shape = isRank
        ? this.add(this.svg, "circle", { cx: x, cy: y, r, fill: "#fff" })
        : this.add(this.svg, "rect", { x: x - half, y: y - 0.7 * r, width: 2 * half, height: 1.4 * r, rx: 2, fill: "#e8ecf2" });
      shape.setAttribute("stroke", "#1c2430");
      shape.setAttribute("stroke-width", Math.min(1, r / 8));
      this.add(shape, "title", {}, isRank ? `rank ${name}` : name);
      if (size >= 5) this.add(this.svg, "text", { x, y, "font-size": size }, label);
    });
  }

  // Draws rank-to-rank arrows on top of the links.
  showHops(hops, color) {
    this.hopLayer.replaceChildren();
    this.linkLayer.setAttribute("opacity", hops.length > 0 ? 0.2 : 1);
    const pairs = new Map(hops.filter(([from, to]) => from !== to).map((hop) => [String(hop), hop]));
    for (const [from, to] of [...pairs.values()].slice(0, TopologyView.MAX_DRAWN))
      this.arrow(this.hopLayer, from, to, color, Math.min(2.4, this.radius / 3), 0.14);
  }
}
