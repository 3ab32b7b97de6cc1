// Boxes, masks and skeletons on a photograph, and the part of it that holds them.

const LARGEST_BLANK = 20000;
const CLOSE_UP = { shape: 4 / 3, around: 1.45, aroundSmall: 2.4, small: 0.35, least: 56 };

const isPlaced = (point) => Boolean(point) && !point.includes(null);
const hasShapes = (entry) => SIDES.some((side) => entry[side] && outlineOf(entry[side]).length);
let serial = 0;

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

function outlineOf({ box, corners = [], points = [] }) {
  return isPlaced(box) ? [box.slice(0, 2), box.slice(2)] : [...corners, ...points].filter(isPlaced);
}

// Left, top, right and bottom, or null.
function boundsOf(entry, sides = SIDES) {
  const corners = sides.flatMap((side) => (entry[side] ? outlineOf(entry[side]) : []));
  const edge = (pick, index) => pick(...corners.map((corner) => corner[index]));
  return corners.length ? [edge(Math.min, 0), edge(Math.min, 1), edge(Math.max, 0), edge(Math.max, 1)] : null;
}

function sizeOf(drawing) {
  if (drawing.size) return drawing.size;
  const shapes = drawing.findings.flatMap((entry) => SIDES.map((side) => entry[side])).filter(Boolean);
  const masked = shapes.find(({ mask }) => mask?.size);
  if (masked) return masked.mask.size.toReversed();
  // One wild box must not shrink all the others to dots.
  const corners = shapes.flatMap(outlineOf);
  const edges = (index) => corners.map((corner) => corner[index]).filter((value) => value < LARGEST_BLANK);
  return corners.length ? [0, 1].map((index) => 1.05 * edges(index).reduce((a, b) => Math.max(a, b), 1)) : null;
}

// As left, top, width and height, around bounds, and within the image where it can be.
function closeUpOf(bounds, size, around = CLOSE_UP.around) {
  const [left, top, right, bottom] = bounds.map((edge, index) => clamp(edge, 0, size[index % 2]));
  const needed = Math.max(right - left, (bottom - top) * CLOSE_UP.shape);
  // A small object is known by its surroundings.
  const least = Math.max(around > 1 ? Math.min(CLOSE_UP.aroundSmall * needed, CLOSE_UP.small * size[0]) : 0, CLOSE_UP.least);
  const width = Math.max(Math.min(Math.max(around * needed, least), Math.max(size[0], size[1] * CLOSE_UP.shape)), 1);
  const height = width / CLOSE_UP.shape;
  const start = (middle, length, whole) => (length > whole ? (whole - length) / 2 : clamp(middle - length / 2, 0, whole - length));
  return [start((left + right) / 2, width, size[0]), start((top + bottom) / 2, height, size[1]), width, height];
}

function overlap(first, second) {
  if (!first || !second) return 0;
  const area = ([left, top, right, bottom]) => Math.max(right - left, 0) * Math.max(bottom - top, 0);
  const shared = area(first.map((edge, index) => (index < 2 ? Math.max : Math.min)(edge, second[index])));
  return shared / (area(first) + area(second) - shared || 1);
}

// The same object among other findings: the one with a shape most like one of its own.
function counterpart(entry, others) {
  const likeness = (other) => Math.max(...SIDES.map((side) => overlap(boundsOf(entry, [side]), boundsOf(other, [side]))));
  const best = others.reduce((a, b) => (a && likeness(a) >= likeness(b) ? a : b), null);
  return best && likeness(best) > 0.5 ? best : others.length === 1 && !entry.reference?.box && !entry.candidate?.box ? others[0] : null;
}

// An object that is gone with the cause undone must not be taken for its neighbour.
function undoneEntry(entry, { findings, undone }) {
  const own = counterpart(entry, undone.findings);
  return own && (counterpart(own, findings) ?? entry) === entry ? own : null;
}

// What both masks cover is faint. What only this one covers is solid for the reference, and striped for the candidate.
function drawMask(side, own, other, stripes) {
  const paint = side === "candidate" && `fill: url(#${stripes})`;
  if (!other) return make("path", { class: "mask", d: own, style: paint });
  const id = `clip${serial++}`;
  return [
    make("clipPath", { id }, make("path", { d: own })),
    make("path", { class: "mask shared", d: own }),
    make("path", { class: "mask alone", d: own + other, "fill-rule": "evenodd", "clip-path": `url(#${id})`, style: paint }),
  ];
}

// A dark line under each keeps it in sight on any photograph.
const stroked = (kind, d) => d && [make("path", { class: `${kind} halo`, d }), make("path", { class: `${kind} line`, d })];

// A point is a line of no length with round ends, so that its size does not depend on the zoom.
function drawOutline({ box, corners, points = [], limbs = [] }) {
  const bones = limbs.map((ends) => ends.map((end) => points[end])).filter((ends) => ends.every(isPlaced));
  const outline = corners?.every(isPlaced) ? `M${corners.join(" ")}z` : isPlaced(box) && `M${box[0]} ${box[1]}H${box[2]}V${box[3]}H${box[0]}z`;
  return [
    stroked("box", outline),
    stroked("limbs", bones.map((ends) => `M${ends.join(" ")}`).join("")),
    stroked("joints", points.filter(isPlaced).map((point) => `M${point}h0`).join("")),
  ];
}

const captionOf = (shape) => [shape.name, "score" in shape && `(${fixed(shape.score)})`].filter(Boolean).join(" ");

// Its letters keep their size on the screen, by way of the stage's --unit.
const drawLabel = (text, x, y, dy, kind = "") => make("g", { class: `label ${kind}`, transform: `translate(${x} ${y})` }, make("text", { y: dy }, text));

function drawCaption(side, shape, [width, height]) {
  if (!isPlaced(shape.box)) return null;
  const [left, top, , bottom] = boundsOf({ [side]: shape });
  // A rotated box does not reach the corners of its bounds, so its caption goes to its highest or lowest point.
  const edge = side === "reference" ? top : bottom, y = clamp(edge, 0, height);
  const x = clamp(shape.corners?.find((corner) => corner[1] === edge)?.[0] ?? left, 0, width);
  const above = side === "reference" ? y > 0.05 * height : y > 0.95 * height;
  return drawLabel(captionOf(shape), x, y, above ? -6 : 16);
}

// sides: those to draw. With `ghost`, the other one is a thin line to compare with.
function drawFinding(entry, { sides, size, stripes, ghost = false, captions = false }) {
  const present = SIDES.filter((side) => entry[side]), shown = present.filter((side) => sides.includes(side));
  const masks = Object.fromEntries(present.map((side) => [side, entry[side].mask && maskPath(entry[side].mask)]));
  const other = (side) => (ghost || shown.length > 1) && masks[SIDES.find((each) => each !== side)];
  return make("g", { class: `finding ${entry.outcome} ${shown.length > 1 ? "paired" : "single"}` },
    shown.map((side) => masks[side] && make("g", { class: side }, drawMask(side, masks[side], other(side), stripes))),
    ghost && present.filter((side) => !shown.includes(side)).map((side) => make("g", { class: "ghost" }, drawOutline(entry[side]))),
    shown.map((side) => make("g", { class: side }, drawOutline(entry[side]), captions && drawCaption(side, entry[side], size))));
}
