// The forms that plots take: intervals, bars and scatters. plots.js fills them.

const CHART = { width: 340, height: 240, left: 46, right: 14, top: 12, bottom: 38 };
const MARKS = { good: "m-2.5 0a2.5 2.5 0 1 0 0-.01z", unsure: "m0-4l4 4-4 4-4-4z", bad: "m-3-3l6 6m0-6l-6 6", plain: "m-2-2h4v4h-4z" };

function plot(name, title, meaning, ...children) {
  return make("figure", { class: `card plot ${name}` },
    make("figcaption", {}, make("b", {}, title), " ", make("span", { class: "faint" }, meaning)), children);
}

// Round ends and ticks that take in all the values.
function axis(values) {
  const finite = values.filter(Number.isFinite);
  const [least, most] = finite.length ? [Math.min(...finite), Math.max(...finite)] : [0, 1];
  const rough = (most - least || Math.abs(most) || 1) / 5, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= rough * 0.999);
  const low = step * Math.floor(least / step), count = Math.max(Math.ceil((most - low) / step - 1e-9), 1);
  const ticks = Array.from({ length: Math.min(count, 12) + 1 }, (_, index) => Number((low + index * step).toPrecision(12)));
  return { ticks, share: (value) => clamp((value - low) / (count * step), 0, 1) };
}

// A gain of more than half would squeeze the losses into a corner.
const lossScale = (intervals, budget) => ({ ...axis([0, budget * 1.2, ...intervals.flat().map((value) => clamp(value, -50, 100))]), budget });

function interval(scale, estimate, low, high) {
  const at = (value) => `${100 * scale.share(value)}%`;
  return make("div", { class: "interval", role: "img", "aria-label": `${estimate}%, likely ${low} to ${high}%` },
    make("i", { class: "zero", style: `left: ${at(0)}` }),
    make("i", { class: "budget", style: `left: ${at(scale.budget)}` }),
    make("i", { class: "likely", style: `left: ${at(low)}; right: calc(100% - ${at(high)})` }),
    make("i", { class: "estimate", style: `left: ${at(estimate)}` }));
}

const lossAxis = (scale) => make("div", { class: "ticks faint", "aria-hidden": "true" },
  scale.ticks.map((tick) => make("span", { style: `left: ${100 * scale.share(tick)}%` }, `${tick}%`)));

const mark = (tone, [x, y]) => `M${x.toFixed(1)} ${y.toFixed(1)}${MARKS[tone]}`;
const markKey = (tone, word) => make("span", {},
  make("svg", { class: "key", viewBox: "-5 -5 10 10", "aria-hidden": "true" }, make("path", { class: `mark ${tone}`, d: mark(tone, [0, 0]) })), word);

// `draw` gets the function that places a point, and gives what lies within the axes.
function scatter(label, [across, up], titles, draw) {
  const { width, height, left, right, top, bottom } = CHART;
  const x = (value) => left + across.share(value) * (width - left - right);
  const y = (value) => height - bottom - up.share(value) * (height - top - bottom);
  return make("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    make("path", { class: "grid", d: [...across.ticks.map((tick) => `M${x(tick)} ${top}V${height - bottom}`), ...up.ticks.map((tick) => `M${left} ${y(tick)}H${width - right}`)].join("") }),
    across.ticks.map((tick) => make("text", { x: x(tick), y: height - bottom + 15 }, short(tick))),
    up.ticks.map((tick) => make("text", { class: "end", x: left - 6, y: y(tick) + 4 }, short(tick))),
    make("text", { x: (left + width - right) / 2, y: height - 4 }, titles[0]),
    make("text", { transform: `translate(10 ${(top + height - bottom) / 2}) rotate(-90)` }, titles[1]),
    draw((first, second) => [x(first), y(second)]));
}

// points: the reference's value, the candidate's, and a tone. Those that agree lie on the diagonal.
function sideBySide(label, scale, points, threshold = null) {
  const [low, high] = [scale.ticks[0], scale.ticks.at(-1)];
  return scatter(label, [scale, scale], SIDES, (at) => [
    make("path", { class: "diagonal", d: `M${at(low, low)}L${at(high, high)}` }),
    threshold !== null && make("path", { class: "limit", d: `M${at(threshold, low)}L${at(threshold, high)}M${at(low, threshold)}L${at(high, threshold)}` }),
    Object.keys(MARKS).map((tone) => make("path", {
      class: `mark ${tone}`, d: points.filter((point) => point[2] === tone).map(([x, y]) => mark(tone, at(x, y))).join(""),
    })),
  ]);
}
