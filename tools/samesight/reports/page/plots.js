// The plots of a verdict, and of a repair.

const MOST_BARS = 8;

function filterButton(text, changes) {
  return button(text, () => {
    go({ ...cleared(OF_THE_LIST), ...changes }, true);
    document.getElementById("differences").focus();
  }, { class: "link", title: text });
}

function lossPlot(name, title, groups, report, label = (text) => text) {
  if (!groups.length) return null;
  const scale = lossScale(groups.map((group) => group.slice(1)), report.loss.budget);
  const line = ([text, estimate, low, high]) => make("li", {},
    make("span", {}, label(text)), interval(scale, estimate, low, high), make("span", {}, `${estimate.toFixed(1)}%`));
  return plot(`lines ${name}`, title, `Of ${report.loss.metric}, with the likely range. The budget is dashed.`,
    make("ul", {}, make("li", {}, make("span", {}), lossAxis(scale))), folded(groups.map(line), MOST_BARS));
}

function countPlot(title, report, key, names, note = "") {
  const counts = new Map();
  for (const row of report.rows) {
    if (row.outcome === "agrees" || !names.has(row[key])) continue;
    if (!counts.has(row[key])) counts.set(row[key], { differs: 0, borderline: 0 });
    counts.get(row[key])[row.outcome]++;
  }
  const total = ({ differs, borderline }) => differs + borderline;
  const sorted = [...counts].sort((a, b) => total(b[1]) - total(a[1])).slice(0, 200);
  const line = ([value, own]) => make("li", {},
    make("span", {}, filterButton(names.get(value), { [key]: value })),
    make("span", { class: "stack", role: "img", "aria-label": `${own.differs} differ, ${own.borderline} borderline` },
      ["differs", "borderline"].map((outcome) => own[outcome] && make("i", { class: TONES[outcome], style: `width: ${100 * own[outcome] / total(sorted[0][1])}%` }))),
    make("span", {}, number(total(own))));
  return sorted.length > 1 && plot(`lines by-${key}`, title, sorted.some(([, own]) => own.borderline) ? `Striped ones are borderline. ${note}` : note, folded(sorted.map(line), MOST_BARS));
}

function scorePlot({ plots: { scores }, unit, min_score: threshold }) {
  const points = scores.map(([first, second, outcome]) => [first ?? 0, second ?? 0, TONES[OUTCOMES[outcome]]]);
  const detects = unit === "detection";
  return points.length > 0 && plot("scores", "Scores on both sides", detects ? "The threshold is dashed. What a side lacks is at 0." : "Equal ones lie on the diagonal.",
    sideBySide("The candidate's scores against the reference's", axis([0, 1]), points, detects ? threshold : null),
    make("p", { class: "legend faint" }, OUTCOMES.map((outcome) => markKey(TONES[outcome], outcome))));
}

function histogram({ title, meaning, low, high, counts, median }) {
  const tallest = Math.sqrt(Math.max(...counts)), step = (high - low) / counts.length;
  const bars = counts.map((count, index) => {
    // On a square-root scale, a lone outlier still shows beside a thousand that agree.
    const height = Math.sqrt(count) / tallest;
    return make("rect", { x: index + 0.08, y: 1 - height, width: 0.84, height }, make("title", {}, `${count} near ${short(low + step * (index + 0.5))}`));
  });
  return plot("histogram", title, `${meaning}; median ${short(median)}`,
    make("svg", { viewBox: `0 0 ${counts.length} 1`, preserveAspectRatio: "none", role: "img", "aria-label": title }, bars),
    make("div", { class: "ends faint" }, [low ? `≤ ${short(low)}` : "0", short((low + high) / 2), `≥ ${short(high)}`].map((text) => make("span", {}, text))));
}

function depthPlot({ layers, tolerance }) {
  if (!layers.length) return null;
  // On a logarithmic scale, from a thousandth of the tolerance to an error as large as the tensor.
  const height = (error) => clamp(1 - Math.log(error) / Math.log(tolerance / 1000), 0.015, 1);
  const size = ({ error, problem }) => (error === null ? Number(Boolean(problem)) : height(error));
  const told = ({ error, problem }) => problem || (error === null ? "not run" : `${short(100 * error)}%`);
  const bars = layers.map((layer, index) => {
    const state = layer.first ? "bad" : layer.problem || layer.error > tolerance ? "unsure" : false;
    // A lone faulty layer must show among a thousand.
    const width = state ? Math.max(0.9, layers.length / 250) : 0.9;
    return make("rect", { class: state, x: index + 0.5 - width / 2, y: 1 - size(layer), width, height: size(layer) },
      make("title", {}, `${layer.name} (${layer.kind}): ${told(layer)}`));
  });
  const stages = [];
  for (const { stage } of layers) {
    if (stages.at(-1)?.stage === stage) stages.at(-1).count++;
    else stages.push({ stage, count: 1 });
  }
  const first = layers.findIndex((layer) => layer.first), place = (first + 0.5) / layers.length;
  const pin = place < 0.5 ? [`padding-left: calc(${100 * place}% - .45em)`, "▼ starts at ", ""] : [`padding-right: calc(${100 - 100 * place}% - .45em); text-align: right`, "starts at ", " ▼"];
  const largest = layers.toSorted((a, b) => size(b) - size(a)).slice(0, 10);
  return plot("depth", "Error by layer", `Each layer's own error when it gets the reference's input, on a logarithmic scale up to 100%. Rounding explains ${short(tolerance * 100)}%, which is dashed.`,
    first < 0 && layers.filter(({ error }) => error > tolerance).length > layers.length / 2
      && faint("Most are over that, and none stands out. The port's tensors may be on other scales, as when a quantiser equalises channels."),
    first >= 0 && make("p", { class: "pin", style: pin[0] }, pin[1], `${layers[first].name}: ${told(layers[first])}`, pin[2]),
    make("svg", { viewBox: `0 0 ${layers.length} 1`, preserveAspectRatio: "none", role: "img", "aria-label": "Error by layer" },
      bars.filter((each) => !each.classList.length), bars.filter((each) => each.classList.length),
      make("path", { class: "limit", d: `M0 ${1 - height(tolerance)}H${layers.length}` })),
    make("div", { class: "stages faint" }, stages.map(({ stage, count }) => make("span", { style: `flex-grow: ${count}`, title: stage }, stage))),
    make("details", {}, make("summary", {}, "The largest errors"),
      table("The largest errors", ["layer", "kind", "error"], largest.map((layer) => [layer.name, layer.kind, told(layer)]))));
}

function costPlot({ costs }) {
  return costs.length > 0 && plot("lines costs", "Layers whose rounding costs most", "How far each alone moves the results, as a part of what all do.",
    make("ul", {}, costs.map(([name, share]) => make("li", {}, make("span", { title: name }, name),
      make("span", { class: "stack" }, make("i", { style: `width: ${100 * clamp(share, 0, 1)}%` })), make("span", {}, `${Math.round(100 * share)}%`)))));
}

function tradePlot({ points, budget }) {
  const timed = points.filter(({ seconds, loss }) => seconds && loss !== null);
  if (timed.length < 2) return null;
  const scales = [axis([0, ...timed.map(({ seconds }) => 1100 * seconds)]), axis([0, 1.2 * (budget ?? 0), ...timed.map(({ loss }) => 1.1 * loss)])];
  const words = [...new Set(timed.map(({ verdict }) => verdict).filter(Boolean))];
  return make("figure", { class: "plot trade" },
    make("figcaption", {}, make("b", {}, "Loss against time"), " ", make("span", { class: "faint" }, "The budget is dashed, and the chosen mix is ringed.")),
    scatter("Each mix's loss against its time", scales, ["time for an image, ms", "loss, %"], (at) => [
      budget !== null && make("path", { class: "limit", d: `M${at(0, budget)}L${at(Infinity, budget)}` }),
      timed.map(({ name, seconds, loss, verdict, chosen }) => {
        const [x, y] = at(1000 * seconds, loss), tone = TONES[verdict] ?? "plain";
        return [
          chosen && make("path", { class: "ring", d: `M${x - 7} ${y}a7 7 0 1 0 0-.01z` }),
          make("path", { class: `mark ${tone}`, d: mark(tone, [x, y]) }),
          make("text", { class: "name", x, y: y - 10 }, name),
        ];
      }),
    ]),
    make("p", { class: "legend faint" }, words.map((word) => markKey(TONES[word], word))));
}

function plotsOf(report) {
  const { by_class: byClass, by_size: bySize, histograms, depth } = report.plots;
  const ids = new Map([...report.classes].map(([id, name]) => [name, id]));
  const classLabel = (name) => (ids.has(name) ? filterButton(name, { class: ids.get(name) }) : name);
  return [
    depth && depthPlot(depth),
    make("div", { class: "plots" },
      scorePlot(report),
      depth && costPlot(depth),
      lossPlot("loss-by-class", "Loss by class", byClass, report, classLabel),
      lossPlot("loss-by-size", "Loss by object size", bySize, report),
      countPlot("Differences by kind", report, "kind", report.kinds),
      countPlot("Differences by class", report, "class", report.classes, byClass.length ? "" : "A class's loss needs ten images or more of it."),
      histograms.map(histogram)),
  ];
}
