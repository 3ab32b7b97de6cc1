// Each kind of result's picture. A pane is a title, an image's size and backdrop, and the layers that lie on it.

const CLOSE_UP_PIXELS = 220, MOST_STRAYS = 6, BRIEF_CLASSES = 4;

const entryOf = (report, { image, place }) => report.drawings[image]?.findings[place] ?? null;
const undoneTitle = (report) => (report.imitated ? "same fault in both" : "cause undone");
const changedSide = (report) => (report.imitated ? "reference" : "candidate");
const picture = (href, [left, top, right, bottom], kind = false) =>
  make("image", { class: kind, href, x: left, y: top, width: right - left, height: bottom - top, preserveAspectRatio: "none" });
const inPixels = (fractions, size) => fractions.map((edge, index) => edge * size[index % 2]);

function stage({ size, drawing, layers = () => [] }) {
  const whole = [0, 0, ...size], stripes = `stripes${serial++}`;
  // Nested, so that a box outside the photograph is cut at its edge.
  return make("svg", { class: "stage", "aria-hidden": "true" },
    make("pattern", { id: stripes, width: 6, height: 6, patternUnits: "userSpaceOnUse" }, make("rect", { width: 6, height: 6 }), make("rect", { width: 4, height: 6 })),
    make("svg", { width: size[0], height: size[1] },
      drawing.photo ? picture(drawing.photo, whole, "photo") : make("rect", { class: "blank", width: size[0], height: size[1] }),
      drawing.patches?.map(({ href, box }) => picture(href, box, "patch")),
      layers(stripes)));
}

// part: left, top, width and height in the image. pixels: its width on the screen.
function framed(svg, part, pixels = CLOSE_UP_PIXELS) {
  const unit = part[2] / pixels;
  svg.setAttribute("viewBox", part.join(" "));
  svg.style.setProperty("--unit", unit);
  svg.firstChild.setAttribute("patternTransform", `rotate(45) scale(${unit})`);
  return svg;
}

const wholeStage = (pane) => framed(stage(pane), [0, 0, ...pane.size]);

function paneFigure({ title, side, caption }, svg) {
  return make("figure", { class: "pane" }, svg,
    make("figcaption", {}, make("span", { class: "faint" }, side && swatch(side), title), caption && make("b", {}, caption)));
}

// Classes tint the photograph, and are named on it. A map with no legend is a picture in itself.
function mapPanes(drawing, source = drawing) {
  return Object.entries({ ...source.maps, difference: source.changed }).filter(([, href]) => href).map(([title, href]) => {
    const size = source.sizes?.[title] ?? sizeOf(drawing) ?? [4, 3];
    const layers = () => make("g", { class: "map" },
      picture(href, [0, 0, ...size], source.legend && title in source.maps && "tint"),
      source.details?.[title] && picture(source.details?.[title], inPixels(source.region, size), "detail"),
      source.names?.[title]?.map(([name, x, y]) => drawLabel(name, clamp(x, 0.15, 0.85) * size[0], clamp(y, 0.05, 0.95) * size[1], 4, "centred")));
    return { title, size, drawing, layers, caption: source.captions?.[title] };
  });
}

function inputDrawing({ id, fed, expected, difference, seen }) {
  const told = ({ size, low, high }) => [`${size.join("×")}, `, make("span", { class: "unbroken" }, `${short(low)} to ${short(high)}`)];
  return {
    findings: [],
    maps: { fed: fed.url, expected: expected.url },
    changed: difference,
    sizes: { fed: fed.size, expected: expected.size, difference: fed.size },
    captions: { fed: told(fed), expected: told(expected), difference: "white is most" },
    key: `The input tensor of image ${id}, in the colours that the model takes it for. ${seen ? "It was seen in the program." : "It was drawn by applying the cause."}`,
  };
}

function objectCloseUps(report, drawing, entry, undone) {
  const size = sizeOf(drawing), part = closeUpOf(boundsOf(entry), size);
  const pane = (own, sides, more, strays = []) => ({
    size, drawing, ...more,
    layers: (stripes) => [
      strays.map((stray) => make("g", { class: "quiet" }, drawFinding(stray, { sides, size, stripes }))),
      own && drawFinding(own, { sides, size, stripes, ghost: true }),
    ],
  });
  // A box that moved far is missing from one side and extra on the other, and only both together show that.
  const seen = [part[0], part[1], part[0] + part[2], part[1] + part[3]];
  const straysOf = (side) => drawing.findings.filter((other) =>
    other[side] && !SIDES.every((each) => other[each]) && overlap(boundsOf(other), seen) > 0).slice(0, MOST_STRAYS);
  const panes = SIDES.map((side) => {
    const strays = entry[side] ? [] : straysOf(side);
    const caption = entry[side] ? captionOf(entry[side]) : strays.length ? "no match" : "nothing";
    return pane(entry, [side], { title: side, side, caption }, strays);
  });
  if (undone) {
    const own = undoneEntry(entry, drawing), shape = own?.candidate;
    const caption = own ? [badge(own.outcome), " ", shape ? captionOf(shape) : "nothing"] : report.imitated ? "the reference loses it too" : "neither side finds it";
    panes.push(pane(own, SIDES, { title: undoneTitle(report), caption }));
  }
  return panes.map((each) => paneFigure(each, framed(stage(each), part)));
}

function mapCloseUps(report, drawing, undone) {
  const again = undone && mapPanes(drawing, undone).find(({ title }) => title === changedSide(report));
  const panes = [...mapPanes(drawing), again && { ...again, title: undoneTitle(report) }].filter(Boolean);
  return panes.map((pane) => paneFigure(pane,
    drawing.region ? framed(stage(pane), closeUpOf(inPixels(drawing.region, pane.size), pane.size, 1), 150) : wholeStage(pane)));
}

function readings(text) {
  const spaced = (string) => string.split(/(\s)/).map((part, index) => (index % 2 ? make("span", { class: "space" }, part) : part));
  return make("div", { class: "readings" }, SIDES.filter((side) => text[side]).map((side) => [
    make("span", { class: "faint" }, side),
    make("p", { class: side, dir: "auto" }, text[side].map(([string, changed]) => string && make(changed ? "mark" : "span", {}, spaced(string)))),
  ]));
}

function topClasses(top, most = top.length) {
  const best = [1, 2].map((column) => top.reduce((a, b) => (b[column] > a[column] ? b : a)));
  const cell = (row, index) => bar(row[index + 1], make(row === best[index] ? "b" : "span", {}, short(row[index + 1])), SIDES[index]);
  const rank = (row) => (best.includes(row) ? Infinity : Math.max(row[1], row[2]));
  const shown = new Set(top.toSorted((a, b) => rank(b) - rank(a) || 0).slice(0, most));
  return make("table", { class: "top" },
    make("tr", {}, ["", ...SIDES].map((text) => make("th", { scope: "col" }, text))),
    top.filter((row) => shown.has(row)).map((row) => make("tr", {},
      make("td", { title: row[0] }, best.includes(row) ? make("b", {}, row[0]) : row[0]), [0, 1].map((index) => make("td", {}, cell(row, index))))));
}

function neighbours(sides, stamps, shown = SIDES) {
  return make("div", { class: "neighbours" }, SIDES.map((side, index) => shown.includes(side) && [
    make("span", { class: "faint" }, `nearest in the ${side}, by cosine`),
    sides[side].map(([name, cosine]) => {
      const alone = !sides[SIDES[1 - index]].some(([other]) => other === name);
      return make("figure", { class: alone && `alone ${side}` },
        stamps.has(name) ? make("img", { src: stamps.get(name), alt: "" }) : make("i", {}),
        make("figcaption", {}, make("span", {}, name), make("span", { class: "faint" }, fixed(cosine)), alone && make("b", {}, "only here")));
    }),
  ]));
}

function valuePlot(values) {
  const points = values.filter(isPlaced);
  return sideBySide("The candidate's values against the reference's", axis(points.flat()), points.map((point) => [...point, "plain"]));
}

// What is shown beside a photograph and not on it.
function beside(report, source, entry, { classes, sides } = {}) {
  return [
    source.text && readings(source.text),
    source.top?.length > 0 && topClasses(source.top, classes),
    source.neighbours && neighbours(source.neighbours, report.stamps, sides),
    entry?.values && valuePlot(entry.values),
  ].filter(Boolean);
}

function classShares({ legend = [], changes = [] }) {
  return [
    changes.length > 0 && table("Classes that changed", ["changed from", "to", "pixels"], changes.map(([from, to, share]) => [from, to, `${short(100 * share)}%`])),
    legend.length > 0 && table("Each class's share", ["class", ...SIDES], legend.map(([name, colour, ...shares]) =>
      [[make("i", { class: "colour", style: `background: ${colour}` }), name], ...shares.map(percent)])),
  ];
}

// For a row of the list. Where `entry` is null, it shows the whole image.
function preview(report, drawing, entry, withUndone) {
  const undone = withUndone && drawing.undone, size = sizeOf(drawing);
  if (drawing.maps) return make("div", { class: "panes" }, mapCloseUps(report, drawing, undone));
  if (entry && hasShapes(entry)) return make("div", { class: "panes" }, objectCloseUps(report, drawing, entry, undone));
  const now = beside(report, drawing, entry ?? drawing.findings[0], { classes: BRIEF_CLASSES });
  const then = undone && beside(report, undone, null, { classes: BRIEF_CLASSES / 2, sides: [changedSide(report)] });
  if (!now.length) {
    const layers = (stripes) => drawing.findings.map((each) => drawFinding(each, { sides: SIDES, size, stripes }));
    return size && make("div", { class: "panes whole" }, wholeStage({ size, drawing, layers }));
  }
  return make("div", { class: drawing.text ? "beside strip" : "beside" },
    drawing.photo && make("img", { src: drawing.photo, alt: "" }),
    make("div", {}, now, then?.length > 0 && make("div", { class: "undone" }, make("b", {}, undoneTitle(report)), then)));
}

function wordsOf(entry) {
  if (entry.outcome === "agrees" && "relative" in entry) return `${entry.text}: the error is ${short(100 * entry.relative)}% of its size`;
  const { reference, candidate } = entry;
  return entry.text || (reference?.name && candidate?.name ? `${reference.name} (${fixed(reference.score)} and ${fixed(candidate.score)})` : "Both sides give the same.");
}
