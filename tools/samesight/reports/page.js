"use strict";
// Users' text reaches the page only as text nodes: nothing here parses markup.

const OUTCOMES = ["agrees", "borderline", "differs"];
const SIDES = ["reference", "candidate"];
const SVG_TAGS = new Set(["svg", "g", "rect", "polygon", "path", "image", "text", "title", "clipPath"]);
const IMAGES_AT_ONCE = 25;
const MOST_CAPTIONS = 8;
const MOST_REASONS = 4;
const MOST_FINDINGS = 14;
const LARGEST_BLANK = 20000;

function make(tag, attributes, ...children) {
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

function short(value) {
  if (value === null) return "NaN";
  const rounded = Number(value.toPrecision(3));
  return rounded && Math.abs(rounded) < 1e-4 ? rounded.toExponential() : String(rounded);
}

const fixed = (score) => (score ?? NaN).toFixed(3);
const number = (value) => value.toLocaleString("en");
const duration = (seconds) => (seconds < 1 ? `${short(seconds * 1000)} ms` : `${short(seconds)} s`);
const tone = (report) => report.verdict.replaceAll(" ", "-");
const bar = (share, text, kind = "") => make("span", { class: `bar ${kind}`, style: `--share: ${share ?? 0}` }, text);
const isPlaced = (point) => Boolean(point) && !point.includes(null);
const row = (cell, texts) => make("tr", {}, texts.map((text) => make(cell, {}, text)));

function heading(report) {
  return make("header", { class: tone(report) },
    make("div", {},
      make("h1", {}, report.verdict),
      report.speedup && make("span", { class: "speedup" }, `${report.speedup.toFixed(1)}× as fast`),
      report.plainly.map((line) => make("p", {}, line)),
      report.images.length > 0 && make("p", {}, report.basis),
      make("div", { class: "shares" }, OUTCOMES.map((outcome) =>
        report.counts[outcome] && make("span", { class: outcome, style: `flex-grow: ${report.counts[outcome]}` }))),
      causes(report),
      reasons(report),
      [...report.notes, report.sensitivity].map((note) => make("p", { class: "faint" }, note))),
    timings(report));
}

function causes(report) {
  return [
    ...report.causes.map(({ id, text, evidence, advice, flags }) => make("div", { class: "cause" },
      make("p", {}, make("b", {}, "Cause: "), text, " ", make("span", { class: "faint" }, id)),
      make("p", { class: "faint" }, evidence),
      flags && make("p", {}, advice, " ", make("code", {}, flags)))),
    ...report.places.map((line) => make("p", { class: "cause" }, line)),
    report.clues.length > 0 && make("p", { class: "cause" }, report.clues.join(" ")),
    report.start.length > 0 && make("div", { class: "cause" }, report.start.map((line) => make("p", {}, line))),
  ];
}

function folded(items, most) {
  if (items.length <= most + 1) return make("ul", {}, items);
  return [
    make("ul", {}, items.slice(0, most)),
    make("details", {}, make("summary", {}, `${items.length - most} more`), make("ul", {}, items.slice(most))),
  ];
}

// Folded, so that the worst image stays on the first screen.
function reasons(report) {
  const lines = [...report.reasons, ...report.skipped.map((message) => `Not compared: ${message}`)];
  return folded(lines.map((text) => make("li", {}, text)), MOST_REASONS);
}

function timings(report) {
  const timed = SIDES.some((side) => report[side].timing);
  const rows = SIDES.map((side) => {
    const { name, device, timing } = report[side];
    const figures = timing
      ? [...[timing.compile_s, timing.warmup_s, timing.median_s].map(duration), short(timing.images_per_s)]
      : [];
    const role = make("div", { class: "faint" }, side, device && `, ${device}`);
    return row("td", [[role, name], ...figures]);
  });
  if (!timed && SIDES.every((side) => report[side].name === `the ${side}`)) return null;
  return make("table", { class: "timings" }, timed && row("th", ["", "compile", "warm-up", "median", "images/s"]), rows);
}

function accuracy({ title, rows: [head, ...rows], notes }) {
  return make("section", { class: "benchmark accuracy" },
    make("p", {}, title),
    make("table", {}, row("th", head), rows.map((cells) => row("td", cells))),
    notes.map((note) => make("p", { class: "faint" }, note)));
}

function benchmark({ model, runs, threads, rows, speeds = [] }) {
  const fastest = Math.max(...rows.map((each) => each.images_per_s));
  const head = ["runner", "verdict", "images/s", "speed-up", "median", "p99", "compile", "warm-up", "peak memory"];
  return make("section", { class: "benchmark" },
    make("h2", {}, model),
    make("p", { class: "faint" }, `From file to result, ${number(runs)} runs on ${threads} threads`),
    make("table", {}, row("th", head), rows.map((each) => row("td", [
      `${each.runner}, ${each.device}`,
      each.verdict ? make("span", { class: `badge ${tone(each)}` }, each.verdict) : "reference",
      bar(each.images_per_s / fastest, short(each.images_per_s)),
      `${(each.images_per_s / rows[0].images_per_s).toFixed(2)}×`,
      ...[each.median_s, each.p99_s, each.compile_s, each.warmup_s].map(duration),
      `${number(Math.round(each.peak_memory_mb))} MB`,
    ]))),
    speeds.map(({ slower, text }) => make("p", {}, slower ? make("strong", {}, text) : text)));
}

function plot({ title, meaning, low, high, counts, median }) {
  const tallest = Math.sqrt(Math.max(...counts));
  const step = (high - low) / counts.length;
  const bars = counts.map((count, index) => {
    // On a square-root scale, a lone outlier still shows beside a thousand that agree.
    const height = Math.sqrt(count) / tallest;
    const span = `${count} near ${short(low + step * (index + 0.5))}`;
    return make("rect", { x: index + 0.08, y: 1 - height, width: 0.84, height }, make("title", {}, span));
  });
  return make("figure", { class: "plot" },
    make("figcaption", {}, make("span", {}, make("b", {}, title), ` ${meaning}`), make("span", {}, `median ${short(median)}`)),
    make("svg", { viewBox: `0 0 ${counts.length} 1`, preserveAspectRatio: "none", role: "img", "aria-label": title }, bars),
    make("div", { class: "axis faint" },
      [low ? `≤ ${short(low)}` : "0", short((low + high) / 2), `≥ ${short(high)}`].map((text) => make("span", {}, text))));
}

function depth({ layers, piece, tolerance }) {
  // On a logarithmic scale, from a thousandth of the tolerance to an error as large as the tensor.
  const floor = Math.log(tolerance / 1000);
  const height = (error) => Math.min(Math.max(1 - Math.log(error) / floor, 0.015), 1);
  const bars = layers.map(({ name, kind, error, problem }, index) => {
    const tall = error === null ? Number(Boolean(problem)) : height(error);
    const state = piece.includes(index) ? "first" : problem || error > tolerance ? "departs" : "";
    // A lone faulty layer must show among a thousand.
    const width = state ? Math.max(0.9, layers.length / 250) : 0.9;
    return make("rect", { class: state, x: index + 0.5 - width / 2, y: 1 - tall, width, height: tall },
      make("title", {}, `${name} (${kind}): ${problem || short(error)}`));
  });
  const stages = [];
  for (const { stage } of layers) {
    if (stages.at(-1)?.stage === stage) stages.at(-1).count++;
    else stages.push({ stage, count: 1 });
  }
  return make("figure", { class: "plot depth" },
    make("figcaption", {},
      make("span", {}, make("b", {}, "Error by depth"), " of each layer by itself, on a logarithmic scale"),
      make("span", {}, `dashed: ${short(tolerance * 100)}%`)),
    make("svg", { viewBox: `0 0 ${layers.length} 1`, preserveAspectRatio: "none", role: "img", "aria-label": "Error by depth" },
      bars.filter((each) => !each.classList.length), bars.filter((each) => each.classList.length),
      make("path", { d: `M0 ${1 - height(tolerance)}H${layers.length}` })),
    make("div", { class: "stages faint" },
      stages.map(({ stage, count }) => make("span", { style: `flex-grow: ${count}`, title: stage }, stage))));
}

// COCO's compressed runs: five bits a character, and from the fourth on each is relative to the run before last.
function runLengths(text) {
  const runs = [];
  for (let at = 0; at < text.length;) {
    let value = 0, weight = 1, code;
    do {
      code = text.charCodeAt(at++) - 48;
      value += (code & 31) * weight;
      weight *= 32;
    } while (code & 32);
    if (code & 16) value -= weight;
    runs.push(runs.length > 2 ? value + runs[runs.length - 2] : value);
  }
  return runs;
}

function maskPath(mask) {
  if (Array.isArray(mask)) return mask.map((polygon) => `M${polygon.join(" ")}z`).join("");
  const height = mask.size[0];
  let path = "", start = 0;
  runLengths(mask.counts).forEach((length, index) => {
    const end = start + length;
    while (index % 2 && start < end) {
      const top = start % height, down = Math.min(height - top, end - start);
      const across = down === height ? Math.floor((end - start) / height) : 1;
      path += `M${(start - top) / height} ${top}h${across}v${down}h-${across}z`;
      start += down * across;
    }
    start = end;
  });
  return path;
}

function canvasSize(image) {
  if (image.size) return image.size;
  const detections = image.findings.flatMap((finding) => SIDES.map((side) => finding[side])).filter(Boolean);
  const masked = detections.find((detection) => detection.mask?.size);
  if (masked) return [masked.mask.size[1], masked.mask.size[0]];
  // One wild box must not shrink all the others to dots.
  const corners = detections.flatMap(({ box, points = [] }) => (box ? [box.slice(2)] : points.filter(isPlaced)));
  const edges = (axis) => corners.map((corner) => corner[axis]).filter((value) => value < LARGEST_BLANK);
  return corners.length ? [0, 1].map((axis) => 1.05 * edges(axis).reduce((a, b) => Math.max(a, b), 1)) : null;
}

function canvas(image, [width, height], ...layers) {
  const backdrop = image.photo
    ? make("image", { href: image.photo, width, height, preserveAspectRatio: "none" })
    : make("rect", { class: "blank", width, height });
  // Nested, so that a box outside the photograph is cut at its edge.
  return make("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `image ${image.id}` },
    make("svg", { width, height }, backdrop, ...layers));
}

let clips = 0;

// What both masks cover is faint, so that what only this one covers stands out.
function drawMask(own, other) {
  if (!other) return make("path", { class: "mask", d: own });
  const id = `clip${clips++}`;
  return [
    make("clipPath", { id }, make("path", { d: own })),
    make("path", { class: "mask shared", d: own }),
    make("path", { class: "mask alone", d: own + other, "fill-rule": "evenodd", "clip-path": `url(#${id})` }),
  ];
}

// A point is a line of no length with round ends, so that its size does not depend on the photograph's.
function drawSkeleton({ points = [], limbs = [] }) {
  const bones = limbs.map((ends) => ends.map((end) => points[end])).filter((ends) => ends.every(isPlaced));
  const joints = points.filter(isPlaced);
  return joints.length > 0 && [
    make("path", { class: "limbs", d: bones.map((ends) => `M${ends.join(" ")}`).join("") }),
    make("path", { class: "joints", d: joints.map((point) => `M${point}h0`).join("") }),
  ];
}

function drawDetection(side, shapes, mask, caption, [width, height]) {
  const { box, corners } = shapes, skeleton = drawSkeleton(shapes);
  if (!box || box.includes(null)) return skeleton && make("g", { class: side }, skeleton);
  const [left, right] = [box[0], box[2]].sort((a, b) => a - b);
  const [top, bottom] = [box[1], box[3]].sort((a, b) => a - b);
  const letter = Math.max(width, height) / 44;
  // A rotated box does not reach the corners of its bounds, so its caption goes to its highest or lowest point.
  const tip = corners?.find((corner) => corner[1] === (side === "reference" ? top : bottom))?.[0];
  const x = Math.max(0, Math.min(tip ?? left, width - caption.length * letter * 0.65));
  const y = side === "reference" ? Math.max(top - letter / 3, letter) : Math.min(bottom + letter, height - letter / 3);
  return make("g", { class: side },
    mask,
    corners
      ? make("polygon", { class: "box", points: corners.join(" ") })
      : make("rect", { class: "box", x: left, y: top, width: right - left, height: bottom - top }),
    skeleton,
    make("text", { x, y, "font-size": letter }, caption));
}

function drawFinding(finding, size) {
  const sides = SIDES.filter((side) => finding[side]);
  const paths = sides.map((side) => finding[side].mask && maskPath(finding[side].mask));
  return make("g", { class: `finding ${finding.outcome}` }, sides.map((side, index) => {
    const { name, score } = finding[side];
    const mask = paths[index] && drawMask(paths[index], paths[1 - index]);
    const repeated = side !== sides[0] && name === finding[sides[0]].name;
    const caption = repeated ? fixed(score) : `${name} ${fixed(score)}`;
    return drawDetection(side, finding[side], mask, repeated && finding.outcome === "agrees" ? "" : caption, size);
  }));
}

function words(finding, names) {
  if (finding.outcome === "agrees" && "relative" in finding) return `${finding.text}: the error is ${short(100 * finding.relative)}% of its size`;
  if (finding.text) return finding.text;
  const { reference, candidate } = finding;
  if (reference?.name && candidate?.name) return `${reference.name} (${fixed(reference.score)} and ${fixed(candidate.score)})`;
  return names.get(finding.label) ?? "both sides give the same";
}

// Classes tint the photograph, and their legend names the colours. A map with none is a picture in itself.
function maps(image, size) {
  const layers = { ...image.maps, "changed pixels": image.changed };
  const opacity = (name) => (image.legend && name in image.maps ? 0.6 : 1);
  return make("div", { class: "maps" }, Object.entries(layers).map(([name, href]) => href && make("figure", {},
    canvas(image, size, make("image", { href, width: size[0], height: size[1], preserveAspectRatio: "none", opacity: opacity(name) })),
    make("figcaption", {}, name))));
}

function readings(text) {
  const spaced = (string) => string.split(/(\s)/).map((part, index) => (index % 2 ? make("span", { class: "space" }, part) : part));
  return make("div", { class: "readings" }, SIDES.filter((side) => text[side]).map((side) => [
    make("span", { class: "faint" }, side),
    make("p", { class: side, dir: "auto" },
      text[side].map(([string, changed]) => string && make(changed ? "mark" : "span", {}, spaced(string)))),
  ]));
}

function legend(entries) {
  const percent = (share) => `${(100 * share).toFixed(1)}%`;
  return make("p", { class: "legend faint" }, entries.map(([name, colour, before, after]) =>
    make("span", {}, make("i", { style: `background: ${colour}` }), `${name} ${percent(before)} → ${percent(after)}`)));
}

function topClasses(top) {
  return make("table", { class: "top" }, row("th", ["", ...SIDES]), top.map(([name, ...probabilities]) =>
    row("td", [name, ...probabilities.map((value, index) => bar(value, short(value), SIDES[index]))])));
}

// Pointing at a line picks out its boxes, and pointing at a box its line.
function link(line, drawing) {
  const focus = (on) => () => [line, drawing].forEach((node) => node.classList.toggle("focus", on));
  line.tabIndex = 0;
  line.onmouseenter = line.onfocus = drawing.onmouseenter = focus(true);
  line.onmouseleave = line.onblur = drawing.onmouseleave = focus(false);
}

function card(image, wanted, names) {
  const findings = (image.findings ?? []).filter((finding) => wanted(finding.label, finding.outcome));
  const size = image.findings && canvasSize(image);
  const drawn = size ? findings.map((finding) => drawFinding(finding, size)) : [];
  const lines = findings.map((finding) => make("li", { class: finding.outcome },
    make("span", { class: "badge" }, `${finding.outcome} `), make("span", {}, words(finding, names))));
  drawn.forEach((group, index) => group.hasChildNodes() && link(lines[index], group));
  const picture = size && (image.maps ? maps(image, size) : canvas(image, size, drawn.toReversed()));
  const differing = findings.filter(({ outcome }) => outcome !== "agrees").length;
  picture?.classList.toggle("crowded", differing > MOST_CAPTIONS);
  picture?.classList.toggle("calm", !differing && findings.length <= MOST_CAPTIONS);
  picture?.classList.toggle("strip", Boolean(image.text));
  picture?.classList.toggle("small", !image.maps && !image.text && !drawn.some((group) => group.hasChildNodes()));
  const [agree, borderline, differ] = image.counts;
  const total = agree + borderline + differ;
  const note = (text) => make("p", { class: "faint" }, text);
  return make("article", { "data-id": image.id }, picture, make("div", {},
    make("h2", {}, image.id),
    total !== 1 && note(total ? `${differ} differ, ${borderline} borderline, ${agree} agree` : "Nothing was found on either side."),
    image.shortened && note("Shortened to keep the page small. The JSON report has every difference."),
    size && !image.photo && note("The photograph was not found. Name its folder with --images."),
    folded(lines, MOST_FINDINGS),
    image.text && readings(image.text),
    image.top && topClasses(image.top),
    image.legend && legend(image.legend)));
}

function gallery(report) {
  const names = new Map(report.classes);
  const choice = (id, all, options) => make("select", { id, "aria-label": id, onchange: refresh },
    make("option", { value: "" }, all), options.map(([value, text]) => make("option", { value }, text)));
  const outcome = choice("outcome", "All outcomes", OUTCOMES.toReversed().map((name) => [name, name]));
  const label = choice("class", "All classes", report.classes.toSorted((a, b) => a[1].localeCompare(b[1])));
  const wanted = (itsLabel, itsOutcome) => ["", String(itsLabel)].includes(label.value) && ["", itsOutcome].includes(outcome.value);
  const list = make("section", { class: report.thumbnails ? "thumbnails" : "" });
  const count = make("span", { class: "count faint" });
  const more = make("button", { id: "more", onclick: extend }, "Show more");
  const toggle = (name) => make("label", {},
    make("input", { type: "checkbox", id: name, checked: "", onchange: () => list.classList.toggle(`hide-${name}`) }),
    SIDES.includes(name) ? make("span", { class: `swatch ${name}` }) : " ", name);
  let matching = [];

  function extend() {
    const shown = list.children.length;
    list.append(...matching.slice(shown, shown + IMAGES_AT_ONCE).map((image) => card(image, wanted, names)));
    more.hidden = list.children.length === matching.length;
  }

  function refresh() {
    const unfiltered = !label.value && !outcome.value;
    matching = report.images.filter(({ tags }) => unfiltered || tags.some(([its, index]) => wanted(its, OUTCOMES[index])));
    const unlisted = report.unlisted ? `; the best ${number(report.unlisted)} are left out` : "";
    count.textContent = `${number(matching.length)} of ${number(report.images.length)} images, worst first${unlisted}`;
    list.replaceChildren();
    extend();
  }

  refresh();
  label.hidden = !report.classes.length;
  const has = (shape) => report.images.some(({ findings }) => findings?.some((finding) => SIDES.some((side) => finding[side]?.[shape])));
  const layers = [has("mask") && "masks", has("points") && "keypoints"].filter(Boolean);
  const toggles = has("box") || has("points") ? [...SIDES, ...layers] : [];
  return [make("div", { class: "filters" }, outcome, label, toggles.map(toggle), count), list, more];
}

const { reports, bench } = JSON.parse(document.getElementById("data").textContent);
const tabs = reports.map((report, index) => make("button", { class: tone(report), onclick: () => show(index) },
  `${report.title}: `, make("span", { class: "badge" }, report.verdict)));

function show(chosen) {
  const report = reports[chosen];
  tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", index === chosen));
  document.title = `samesight: ${report.verdict}`;
  document.querySelector("main").replaceChildren(
    heading(report),
    ...(report.accuracy ? [accuracy(report.accuracy)] : []),
    ...(report.layers?.layers.length ? [depth(report.layers)] : []),
    make("div", { class: "plots" }, report.plots.map(plot)),
    ...(report.images.length ? gallery(report) : []));
}

if (bench) document.querySelector("nav").before(benchmark(bench));
if (reports.length > 1) document.querySelector("nav").append(...tabs);
show(0);
