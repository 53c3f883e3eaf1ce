// What only the user's browser can do. `browser.py` mounts this once for each task.

const done = new Set();

// Streamlit empties the link on a change of page, and `choices.py` then writes it again. Taking
// the choices along makes that one step of history, so that Back leads to the page before.
history.pushState = (state, title, address) => {
  const next = new URL(address, location);
  if (next.pathname !== location.pathname && !next.search) {
    next.search = location.search;
    next.searchParams.delete("view");
  }
  History.prototype.pushState.call(history, state, title, next);
};

// A click on the legend changes what a lasso holds, but Plotly reports only a change of the lasso.
const followed = new WeakSet();
document.addEventListener("pointerdown", ({ target }) => {
  const plot = target.closest(".js-plotly-plot");
  if (!plot || followed.has(plot)) return;
  followed.add(plot);
  plot.on("plotly_restyle", () => {
    const { selections } = plot.layout;
    const points = plot.data
      .filter(({ visible }) => visible !== "legendonly")
      .flatMap(({ selectedpoints, customdata }) =>
        Array.from(selectedpoints ?? [], (at) => ({ customdata: customdata?.[at] })),
      );
    if (selections?.length) plot.emit("plotly_selected", { points, selections });
  });
});

export default function ({ data, key, parentElement, setTriggerValue }) {
  const answer = (value) => setTriggerValue("answer", value);
  if (data.task === "measure") return measure(data, answer);
  // Streamlit calls this again when the theme changes.
  if (done.has(key)) return;
  done.add(key);
  if (data.task === "draw") {
    const plot = parentElement.closest("[class*=st-key-exhibit-]").querySelector(".js-plotly-plot");
    draw(plot, data).then(answer, (error) => answer({ error: String(error) }));
  } else save(data);
}

function measure({ narrow }, answer) {
  const query = matchMedia("(max-width: 640px)");
  query.onchange = () => answer(query.matches);
  if (query.matches !== narrow) answer(query.matches);
  return () => (query.onchange = null);
}

// The figure, with the series, selection and zoom that the plot on screen has now.
async function draw(plot, { figure, format, scale }) {
  const { data, layout } = JSON.parse(figure);
  const view = { hidden: [], selected: [], zoom: {} };
  // Plotly drops the legend of a lone series, though it names what is left.
  if (plot.querySelector(".legend")) layout.showlegend = true;
  plot.data.forEach(({ visible, selectedpoints }, index) => {
    if (visible === "legendonly") {
      // In HTML a click on the legend can bring it back.
      data[index].visible = format === "html" && visible;
      view.hidden.push(index);
    }
    if (selectedpoints) view.selected.push((data[index].selectedpoints = [...selectedpoints]));
  });
  for (const [name, axis] of Object.entries(plot.layout)) {
    const moved = /^[xy]axis/.test(name) && axis.range && !axis.autorange;
    if (moved && String(axis.range) !== String(layout[name].range)) {
      view.zoom[name] = axis.range;
      Object.assign(layout[name], { range: axis.range, autorange: false });
    }
  }
  if (format === "html") return { view, drawn: JSON.stringify({ data, layout }) };
  const { width, height } = layout;
  const image = format === "png" ? { format, scale } : { format: "svg" };
  const options = { ...image, width, height, imageDataOnly: true };
  return { view, drawn: await window.Plotly.toImage({ data, layout }, options) };
}

// The bytes are a file's name, a line break, and its content.
function save(bytes) {
  const end = bytes.indexOf(10);
  const link = document.createElement("a");
  link.download = new TextDecoder().decode(bytes.subarray(0, end));
  link.href = URL.createObjectURL(new Blob([bytes.subarray(end + 1)]));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
