// Moves a histogram, its figures and the mark on its layer curves together, with no round trip.
// The server hears of the layer only where it stops. See `scrubber.py`.

const PLAY_MS = 220;
const SETTLE_MS = 200;
const mounted = new WeakMap();

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".scrubber");
  if (!mounted.has(root)) mounted.set(root, new Scrubber(root));
  mounted.get(root).receive(data, (stopped) => setTriggerValue("stopped", stopped));
}

class Scrubber {
  constructor(root) {
    this.root = root;
    this.plot = root.querySelector(".scrubber-plot");
    // Plotly fills the plot with svg and button elements of its own, so look among the controls.
    const controls = root.querySelector(".scrubber-controls");
    this.find = (selector) => controls.querySelector(selector);
    this.slider = this.find("input");
    this.slider.oninput = () => this.move(Number(this.slider.value));
    this.slider.onchange = () => this.settle();
    this.slider.onpointerdown = this.slider.onkeydown = () => this.pause();
    this.slider.onpointerup = () => this.settle();
    this.find("button").onclick = () => (this.playing ? this.pause() : this.play());
    // The server makes an export, so it must hear of the layer before the menu is used.
    const exhibit = root.closest("[class*=st-key-exhibit-]");
    exhibit.onpointerdown = exhibit.onkeydown = ({ target }) => root.contains(target) || this.stopNow();
    new ResizeObserver(() => this.plot.layout && this.plot.offsetParent && this.resize()).observe(root);
  }

  receive(data, report) {
    this.report = report;
    if (data.frames !== this.data?.frames) {
      this.frames = JSON.parse(data.frames);
      this.drawCurves(data.curves);
    }
    this.data = data;
    this.figure = JSON.parse(data.figure);
    this.plot.style.height = `${this.figure.layout.height}px`;
    // The server may be answering an earlier stop, which must not pull the layer back.
    const heard = !this.stop || data.stop === this.stop;
    if (heard) this.stop = null;
    if (heard && !this.moving) this.layer = data.layer;
    this.layer = Math.min(this.layer, this.frames.length - 1);
    this.draw();
  }

  move(layer) {
    clearTimeout(this.settling);
    this.moving = true;
    this.layer = layer;
    this.draw();
  }

  settle() {
    clearTimeout(this.settling);
    if (this.moving) this.settling = setTimeout(() => this.stopNow(), SETTLE_MS);
  }

  stopNow() {
    this.pause();
    clearTimeout(this.settling);
    if (!this.moving) return;
    this.moving = false;
    this.stop = Math.random();
    if (this.root.isConnected) this.report({ layer: this.layer, stop: this.stop });
  }

  play() {
    const last = () => this.frames.length - 1;
    this.find("button").textContent = "Pause";
    this.move(this.layer === last() ? 0 : this.layer + 1);
    this.playing = setInterval(() => {
      if (this.layer >= last() || !this.root.isConnected) this.pause();
      else this.move(this.layer + 1);
    }, PLAY_MS);
  }

  pause() {
    if (!this.playing) return;
    this.playing = clearInterval(this.playing);
    this.find("button").textContent = "Play";
    this.settle();
  }

  draw() {
    if (!this.root.isConnected) return;
    const frame = this.frames[this.layer];
    this.slider.value = this.layer;
    this.find("output").textContent = `Layer ${this.layer}`;
    this.drawMark(frame.curves);
    this.drawCards(frame.cards);
    this.drawPlot();
  }

  drawPlot() {
    // Streamlit loads Plotly for the page's other chart.
    clearTimeout(this.waiting);
    if (!window.Plotly) {
      if (this.root.isConnected) this.waiting = setTimeout(() => this.drawPlot(), 15);
      return;
    }
    const { figure } = this.frames[this.layer];
    const drawn = [figure, this.figure.layout.height, this.figure.layout.font.size];
    if (drawn.every((part, at) => part === this.drawn?.[at])) return;
    this.drawn = drawn;
    const { data, layout } = structuredClone(figure);
    data.forEach((bars, at) => (bars.visible = this.plot.data?.[at]?.visible ?? true));
    const base = structuredClone(this.figure.layout);
    delete base.datarevision;
    const title = { ...base.xaxis.title, ...layout.xaxis.title };
    const xaxis = { ...base.xaxis, ...layout.xaxis, title };
    const yaxis = { ...base.yaxis, ...layout.yaxis };
    window.Plotly.react(this.plot, data, { ...base, ...layout, xaxis, yaxis }, this.data.config);
    // Reset axes and a double click lead to the ranges of the first drawing, and no option renews them.
    for (const axis of [this.plot._fullLayout.xaxis, this.plot._fullLayout.yaxis]) {
      [axis._rangeInitial0, axis._rangeInitial1] = axis.range;
    }
  }

  resize() {
    const width = this.plot.querySelector(".main-svg").clientWidth;
    if (Math.abs(width - this.plot.clientWidth) > 1) window.Plotly.Plots.resize(this.plot);
  }

  drawCards(values) {
    const cards = document.querySelector(this.data.cards);
    cards?.classList.toggle("scrubbing", this.layer !== this.data.layer);
    cards?.querySelectorAll("[data-testid=stMetricValue]").forEach((card, at) => {
      // React keeps hold of the text node, so that node must stay.
      const text = document.createTreeWalker(card, NodeFilter.SHOW_TEXT).nextNode();
      if (text) text.nodeValue = values[at];
    });
  }

  drawCurves(curves) {
    const last = this.frames.length - 1;
    this.slider.max = last;
    const points = (at) => this.frames.map((one, layer) => `${layer / (last || 1)},${1 - one.curves[at]}`);
    const tint = ({ colour }) => `<i style="background: ${colour}"></i>`;
    this.find("svg").innerHTML = curves
      .map(({ colour }, at) => `<polyline stroke="${colour}" points="${points(at).join(" ")}"/>`)
      .join("");
    this.find(".scrubber-mark").innerHTML = curves.map(tint).join("");
    const keys = curves.map((curve) => `<span>${tint(curve)}${curve.title}</span>`).join("");
    this.find(".scrubber-key").innerHTML = `<output></output>${keys}<span>by layer, from 0 to 1</span>`;
  }

  drawMark(heights) {
    const mark = this.find(".scrubber-mark");
    mark.style.left = `${(100 * this.layer) / (this.frames.length - 1 || 1)}%`;
    heights.forEach((height, at) => (mark.children[at].style.top = `${100 * (1 - height)}%`));
  }
}
