"use strict";

/**
 * @typedef {{function: number, label?: string, tier?: string, inlined?: boolean, runtime?: boolean}} Frame
 * @typedef {{frames: Frame[], stacks: number[], weights: number[]}} Stacks
 * @typedef {{fill: string, alpha: number, label: string}} Look
 */

/** A call tree in arrays, as it can have millions of nodes. Node 0 is the root. */
class CallTree {
  /**
   * @param {Stacks} data
   * @param {?function(number[]): number[]} reshape changes a stack of frame ids
   */
  constructor(data, reshape) {
    let paths = CallTree.#decode(data);
    if (reshape) {
      paths = Array.from(paths, ([path, weight]) => [reshape(path), weight]);
      paths.sort(([a], [b]) => {
        const n = CallTree.#shared(a, b);
        return (a[n] ?? -1) - (b[n] ?? -1);
      });
    }
    this.frame = [-1];
    this.parent = [-1];
    this.total = [0];
    // A node's descendants follow it, up to but not including its end.
    this.end = [1];
    const open = [0];
    let previous = [];
    for (const [path, weight] of paths) {
      open.length = CallTree.#shared(path, previous) + 1;
      while (open.length <= path.length) {
        this.frame.push(path[open.length - 1]);
        this.parent.push(open[open.length - 1]);
        this.total.push(0);
        open.push(this.end.push(this.frame.length) - 1);
      }
      this.total[open[open.length - 1]] += weight;
      previous = path;
    }
    for (let node = this.frame.length - 1; node > 0; node--) {
      const parent = this.parent[node];
      this.total[parent] += this.total[node];
      this.end[parent] = Math.max(this.end[parent], this.end[node]);
    }
  }

  /** @param {Stacks} data */
  static *#decode({stacks, weights}) {
    let path = [];
    let at = 0;
    for (const weight of weights) {
      path = path.slice(0, stacks[at++]);
      for (let n = stacks[at++]; n > 0; n--) path.push(stacks[at++]);
      yield [path, weight];
    }
  }

  /** @param {number[]} a @param {number[]} b */
  static #shared(a, b) {
    let n = 0;
    while (n < a.length && a[n] === b[n]) n++;
    return n;
  }

  /** @param {number} node @param {number} least @returns {number[]} those of that weight, largest first */
  children(node, least) {
    const children = [];
    for (let child = node + 1; child < this.end[node]; child = this.end[child]) {
      if (this.total[child] >= least) children.push(child);
    }
    return children.sort((a, b) => this.total[b] - this.total[a]);
  }

  /** @param {boolean[]} matches by frame id @returns {number} the weight of the stacks with such a frame */
  weightOf(matches) {
    let weight = 0;
    for (let node = 1; node < this.frame.length; node++) {
      if (!matches[this.frame[node]]) continue;
      weight += this.total[node];
      node = this.end[node] - 1;
    }
    return weight;
  }
}

/** Draws the part of a CallTree that is in view and wide enough to see. */
class FlameGraph {
  static ROW = 19;

  /**
   * @param {HTMLCanvasElement} canvas inside the box that scrolls it
   * @param {function(number): Look} look of a frame id, or of -1 for the root
   */
  constructor(canvas, look) {
    this.canvas = canvas;
    this.look = look;
    this.box = canvas.parentElement;
    this.spacer = this.box.appendChild(document.createElement("div"));
    this.box.addEventListener("scroll", () => this.draw());
    window.addEventListener("resize", () => this.zoom(this.focus));
  }

  /** @param {CallTree} tree */
  show(tree) {
    this.tree = tree;
    this.zoom(0);
  }

  /** @param {number} focus the node that gets the full width */
  zoom(focus) {
    const {tree, canvas} = this;
    const width = canvas.clientWidth;
    const scale = width / (tree.total[focus] || 1);
    this.focus = focus;
    /** @type {{node: number, x: number, width: number}[][]} */
    this.rows = [];
    for (let node = focus; node >= 0; node = tree.parent[node]) this.rows.unshift([{node, x: 0, width}]);
    this.focusRow = this.rows.length - 1;
    for (let row = this.rows[this.focusRow]; ; this.rows.push(row)) {
      row = row.flatMap(({node, x}) => tree.children(node, 1 / scale).map(child => {
        const cell = {node: child, x, width: tree.total[child] * scale};
        x += cell.width;
        return cell;
      }));
      if (row.length === 0) break;
    }
    const height = this.rows.length * FlameGraph.ROW;
    // A few slivers that go deep do not push the rest of the page out of view.
    const legible = this.rows.findLastIndex(row => row.some(cell => cell.width >= 16)) + 3;
    const visible = Math.min(height, Math.max(legible * FlameGraph.ROW, canvas.clientHeight), Math.floor(parseFloat(getComputedStyle(this.box).maxHeight)));
    // The canvas stays the size of the view, as browsers limit its height.
    this.box.style.height = canvas.style.height = `${visible}px`;
    canvas.width = width * devicePixelRatio;
    canvas.height = visible * devicePixelRatio;
    this.spacer.style.height = `${height - visible}px`;
    const top = this.focusRow * FlameGraph.ROW;
    if (top < this.box.scrollTop || top > this.box.scrollTop + visible / 2) this.box.scrollTop = top - 2 * FlameGraph.ROW;
    this.draw();
  }

  draw() {
    const {ROW} = FlameGraph;
    const context = this.canvas.getContext("2d");
    const style = getComputedStyle(this.canvas);
    const top = this.box.scrollTop;
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `11px ${style.getPropertyValue("--mono")}`;
    context.textBaseline = "middle";
    const letter = context.measureText("m").width;
    const last = Math.min(this.rows.length, (top + this.canvas.clientHeight) / ROW);
    for (let depth = Math.floor(top / ROW); depth < last; depth++) {
      const y = depth * ROW - top;
      for (const {node, x, width} of this.rows[depth]) {
        const {fill, alpha, label} = this.look(this.tree.frame[node]);
        context.globalAlpha = depth < this.focusRow ? alpha / 2 : alpha;
        context.fillStyle = fill;
        context.beginPath();
        context.roundRect(x, y, width > 3 ? width - 1 : width, ROW - 1, 2);
        context.fill();
        const room = Math.floor((width - 8) / letter);
        if (room < 3) continue;
        context.globalAlpha = Math.min(1, context.globalAlpha + 0.35);
        context.fillStyle = style.color;
        context.fillText(FlameGraph.#fit(label, room), x + 4, y + ROW / 2);
      }
    }
  }

  /** Drops a name's packages and namespaces first. @param {string} label @param {number} room */
  static #fit(label, room) {
    if (label.length > room) label = label.replace(/^(?:[a-z]\w*(?:\.|::))+(?=[A-Z]\w*[.:$])/, "");
    return label.length > room ? `${label.slice(0, room - 1)}…` : label;
  }

  /** @param {MouseEvent} event @returns {number|undefined} */
  nodeAt(event) {
    const bounds = this.canvas.getBoundingClientRect();
    const x = event.clientX - bounds.left;
    const row = this.rows[Math.floor((event.clientY - bounds.top + this.box.scrollTop) / FlameGraph.ROW)];
    return row?.find(cell => x >= cell.x && x < cell.x + cell.width)?.node;
  }
}
