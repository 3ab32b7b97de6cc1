"use strict";
// Users' text reaches the page only as text nodes: nothing here parses markup.

const OUTCOMES = ["agrees", "borderline", "differs"];
const SIDES = ["reference", "candidate"];
const SVG_TAGS = new Set(["svg", "g", "rect", "path", "image", "text", "title"]);
const IMAGES_AT_ONCE = 25;
const MOST_CAPTIONS = 8;

function make(tag, attributes, ...children) {
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

const short = (value) => (value === null ? "NaN" : String(Number(value.toPrecision(3))));
const duration = (seconds) => (seconds < 1 ? `${short(seconds * 1000)} ms` : `${short(seconds)} s`);
const tone = (report) => report.verdict.replaceAll(" ", "-");
const row = (cell, texts) => make("tr", {}, texts.map((text) => make(cell, {}, text)));

function heading(report) {
  const lines = [...report.reasons, ...report.skipped.map((image) => `Not compared: ${image.message}`)];
  const speedup = report.speedup && `, ${report.speedup.toFixed(1)}× as fast`;
  return make("header", { class: tone(report) },
    make("div", {},
      make("h1", {}, report.verdict),
      make("p", {}, report.basis, speedup),
      make("ul", {}, lines.map((line) => make("li", {}, line))),
      [...report.notes, report.sensitivity].map((note) => make("p", { class: "faint" }, note))),
    timings(report));
}

function timings(report) {
  const timed = SIDES.some((side) => report[side].timing);
  const rows = SIDES.map((side) => {
    const { name, timing } = report[side];
    const figures = timing
      ? [...[timing.compile_s, timing.warmup_s, timing.median_s].map(duration), short(timing.images_per_s)]
      : [];
    return row("td", [[make("span", { class: `swatch ${side}`, title: side }), name], ...figures]);
  });
  return make("table", { class: "timings" }, timed && row("th", ["", "compile", "warm-up", "median", "images/s"]), rows);
}

function plot({ title, low, high, counts, median }) {
  const tallest = Math.sqrt(Math.max(...counts));
  const step = (high - low) / counts.length;
  const bars = counts.map((count, index) => {
    // On a square-root scale, a lone outlier still shows beside a thousand that agree.
    const height = Math.sqrt(count) / tallest;
    const span = `${count} near ${short(low + step * (index + 0.5))}`;
    return make("rect", { x: index + 0.08, y: 1 - height, width: 0.84, height }, make("title", {}, span));
  });
  return make("figure", { class: "plot" },
    make("figcaption", {}, `${title} (median ${short(median)})`),
    make("svg", { viewBox: `0 0 ${counts.length} 1`, preserveAspectRatio: "none", role: "img", "aria-label": title }, bars),
    make("div", { class: "axis faint" },
      [low ? `≤ ${short(low)}` : "0", short((low + high) / 2), `≥ ${short(high)}`].map((text) => make("span", {}, text))));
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
      path += `M${(start - top) / height} ${top}h1v${down}h-1z`;
      start += down;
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
  return detections.length ? [2, 3].map((edge) => 1.03 * Math.max(1, ...detections.map(({ box }) => box[edge]))) : null;
}

function canvas(image, [width, height], ...layers) {
  const backdrop = image.photo
    ? make("image", { href: image.photo, width, height, preserveAspectRatio: "none" })
    : make("rect", { class: "blank", width, height });
  // Nested, so that a box outside the photograph is cut at its edge.
  return make("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `image ${image.id}` },
    make("svg", { width, height }, backdrop, ...layers));
}

function drawDetection(side, { box, score, mask }, name, [width, height]) {
  if (box.includes(null)) return null;
  const [left, right] = [box[0], box[2]].sort((a, b) => a - b);
  const [top, bottom] = [box[1], box[3]].sort((a, b) => a - b);
  const letter = Math.max(width, height) / 48;
  const caption = side === "reference" ? `${name} ${short(score)}` : short(score);
  const x = Math.max(0, Math.min(left, width - caption.length * letter * 0.62));
  const y = side === "reference" ? Math.max(top - letter / 3, letter) : Math.min(bottom + letter, height - letter / 3);
  return make("g", { class: side },
    mask && make("path", { class: "mask", d: maskPath(mask) }),
    make("rect", { class: "box", x: left, y: top, width: right - left, height: bottom - top }),
    make("text", { x, y, "font-size": letter }, caption));
}

function maps(image, size) {
  const layers = { ...image.maps, "changed pixels": image.changed };
  return make("div", { class: "maps" }, Object.entries(layers).map(([name, href]) => href && make("figure", {},
    canvas(image, size, make("image", { href, width: size[0], height: size[1], opacity: name in image.maps ? 0.6 : 1 })),
    make("figcaption", {}, name))));
}

function topClasses(top) {
  return SIDES.map((side) => make("table", {}, row("th", [side, ""]), top[side].map(([name, p]) => row("td", [name, short(p)]))));
}

function card(image, wanted, names) {
  const findings = (image.findings ?? []).filter((finding) => wanted(finding.label, finding.outcome));
  const size = image.findings && canvasSize(image);
  const drawn = findings.map((finding) => make("g", { class: `finding ${finding.outcome}` },
    SIDES.map((side) => finding[side] && drawDetection(side, finding[side], names.get(finding.label), size))));
  const lines = findings.map((finding, index) => {
    const focus = (event) => drawn[index].classList.toggle("focus", event.type === "mouseenter");
    const text = finding.text || names.get(finding.label) + (finding.reference ? ` (${short(finding.reference.score)})` : "");
    return make("li", { class: finding.outcome, onmouseenter: focus, onmouseleave: focus },
      make("span", { class: "badge" }, `${finding.outcome} `), text);
  });
  const picture = size && (image.maps ? maps(image, size) : canvas(image, size, drawn.toReversed()));
  picture?.classList.toggle("crowded", findings.filter(({ outcome }) => outcome !== "agrees").length > MOST_CAPTIONS);
  const [agree, borderline, differ] = image.counts;
  const cut = agree + borderline + differ > (image.findings ?? []).length;
  return make("article", { "data-id": image.id }, picture, make("div", {},
    make("h2", {}, image.id),
    make("p", { class: "faint" }, `${differ} differ, ${borderline} borderline, ${agree} agree`),
    cut && make("p", { class: "faint" }, "Shortened to keep the page small. The JSON report has every difference."),
    size && !image.photo && make("p", { class: "faint" }, "The photograph was not found. Name its folder with --images."),
    make("ul", {}, lines),
    image.top && topClasses(image.top)));
}

function gallery(report) {
  const names = new Map(report.classes);
  const choice = (id, all, options) => make("select", { id, "aria-label": id, onchange: refresh },
    make("option", { value: "" }, all), options.map(([value, text]) => make("option", { value }, text)));
  const outcome = choice("outcome", "All outcomes", OUTCOMES.toReversed().map((name) => [name, name]));
  const label = choice("class", "All classes", report.classes.toSorted((a, b) => a[1].localeCompare(b[1])));
  const wanted = (itsLabel, itsOutcome) => ["", String(itsLabel)].includes(label.value) && ["", itsOutcome].includes(outcome.value);
  const list = make("section", {});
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
    const unlisted = report.unlisted ? `; the best ${report.unlisted} are left out` : "";
    count.textContent = `${matching.length} of ${report.images.length} images, worst first${unlisted}`;
    list.replaceChildren();
    extend();
  }

  refresh();
  const masked = report.images.some(({ findings }) => findings?.some((finding) => SIDES.some((side) => finding[side]?.mask)));
  const toggles = report.kind === "detections" ? [...SIDES, ...(masked ? ["masks"] : [])] : [];
  return [make("div", { class: "filters" }, outcome, label, toggles.map(toggle), count), list, more];
}

const reports = JSON.parse(document.getElementById("data").textContent);
const tabs = reports.map((report, index) => make("button", { class: tone(report), onclick: () => show(index) },
  `${report.title}: `, make("span", { class: "badge" }, report.verdict)));

function show(chosen) {
  const report = reports[chosen];
  tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", index === chosen));
  document.title = `samesight: ${report.verdict}`;
  document.querySelector("main").replaceChildren(
    heading(report), make("div", { class: "plots" }, report.plots.map(plot)), ...gallery(report));
}

if (reports.length > 1) document.querySelector("nav").append(...tabs);
show(0);
