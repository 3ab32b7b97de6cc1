// One whole image in a dialog: zoom, overlays that can be switched, and all its findings.

const MOST_CAPTIONS = 8;

const dialog = make("dialog", { "aria-labelledby": "viewed", onkeydown: onViewerKey, onclose: () => viewed("image") && go(cleared(OF_THE_VIEWER)) });
const zoom = new Zoom(() => remember({ zoom: zoom.times > 1 ? zoom : "" }));
let viewerFor = null, viewerSteps = {};

// `flip` in the address lists the switches that are not as they start.
const flipped = (name) => viewed("flip").split("_").includes(name);

function viewerSwitch(name, label, startsOn = true) {
  const onchange = () => go({ flip: [...viewed("flip").split("_").filter((each) => each && each !== name), ...(flipped(name) ? [] : [name])].join("_") });
  return make("label", {}, make("input", { type: "checkbox", name, id: `switch-${name}`, checked: startsOn !== flipped(name) && "", onchange }), label);
}

function viewedImage(report) {
  const input = report.inputs.find((_, index) => viewed("image") === `input${index}`);
  if (input) return { name: `The input of image ${input.id}`, drawing: inputDrawing(input) };
  const index = viewedIndex("image", report.drawings.length);
  return index === null ? null : { index, name: `Image ${report.images[index].name}`, drawing: report.drawings[index] };
}

// The places before and after this one: among the inputs, or among the rows of the list that have pictures.
function stepsFrom(report, { index }) {
  if (index === undefined) {
    const at = Number(viewed("image").slice("input".length));
    return [at - 1, at + 1].map((each) => report.inputs[each] && { image: `input${each}` });
  }
  const rows = report.matching.filter((row) => row.image < report.drawings.length);
  const exact = rows.findIndex((row) => row.image === index && String(row.place ?? "") === viewed("finding"));
  const at = exact < 0 ? rows.findIndex((row) => row.image === index) : exact;
  return [rows[at - 1], rows[at + 1]].map((row) => row && { image: row.image, finding: row.place });
}

function viewerPanes(drawing, source, chosen) {
  if (source.maps) return [...mapPanes(drawing, source), ...(drawing.photo ? [{ title: "photograph", size: drawing.size, drawing }] : [])];
  const size = sizeOf(drawing), sides = SIDES.filter((side) => !flipped(side));
  const entries = source.findings.filter((entry) => entry === chosen || !(flipped("agreeing") && entry.outcome === "agrees"));
  const differing = entries.filter((entry) => entry.outcome !== "agrees"), named = differing.length ? differing : entries;
  const captions = (entry) => entry === chosen || (named.length <= MOST_CAPTIONS && named.includes(entry));
  const layers = (own) => (stripes) => [...entries.toReversed().filter((entry) => entry !== chosen), chosen].filter(Boolean).map((entry) => {
    const group = drawFinding(entry, { sides: own, size, stripes, captions: captions(entry) });
    group.classList.toggle("quiet", chosen ? entry !== chosen : !named.includes(entry));
    return group;
  });
  if (!size) return [];
  const apart = flipped("apart") && source.findings.some(hasShapes) && sides.length > 1;
  return apart ? sides.map((side) => ({ title: side, side, size, drawing, layers: layers([side]) })) : [{ size, drawing, layers: layers(sides) }];
}

function viewerSwitches(report, drawing) {
  const has = (shape) => drawing.findings.some((entry) => SIDES.some((side) => entry[side]?.[shape]));
  const shaped = drawing.findings.some(hasShapes);
  return [
    shaped && SIDES.map((side) => viewerSwitch(side, [swatch(side), side])),
    shaped && viewerSwitch("apart", "side by side", false),
    has("box") && [viewerSwitch("boxes", "boxes"), viewerSwitch("agreeing", "what agrees")],
    has("mask") && viewerSwitch("masks", "masks"),
    has("points") && viewerSwitch("keypoints", "keypoints"),
    drawing.maps && drawing.photo && viewerSwitch("maps", "maps"),
    (has("box") || drawing.names) && viewerSwitch("labels", "labels"),
    drawing.undone && viewerSwitch("undone", make("b", {}, undoneTitle(report)), false),
  ];
}

function viewerFindings(report, drawing, source, chosen) {
  // The address names a finding as it was, so those with the cause undone cannot be chosen.
  const line = (entry, place) => make("li", {}, button([badge(entry.outcome), " ", wordsOf(entry)],
    () => go({ finding: entry === chosen ? "" : place, zoom: "" }),
    { id: `finding-${place}`, "aria-pressed": String(entry === chosen), disabled: source !== drawing && "" }));
  return make("aside", { tabindex: 0, "aria-label": "Findings" },
    source.findings.length > 0 && make("ul", {}, source.findings.map(line)),
    source.key && make("p", {}, source.key),
    source.shortened && faint("Shortened to keep the page small. The JSON report has every difference."),
    beside(report, source, chosen ?? source.findings[0]), classShares(source),
    make("p", { class: "faint keys" }, "Drag or use the arrows to pan. Scroll or use + and − to zoom, and 0 for the whole image. N and P go to the next and previous."));
}

function updateViewer(report) {
  const image = report && viewedImage(report);
  if (!image) {
    viewerFor = null;
    return dialog.close();
  }
  const { drawing } = image, source = (flipped("undone") && drawing.undone) || drawing;
  const entry = drawing.findings[viewedIndex("finding", drawing.findings.length)] ?? null;
  const chosen = entry && source !== drawing ? undoneEntry(entry, drawing) : entry;
  const panes = viewerPanes(drawing, source, chosen), stages = panes.map(stage), focused = document.activeElement.id;
  const [previous, next] = stepsFrom(report, image).map((where) => where && (() => go({ ...cleared(OF_THE_VIEWER), ...where })));
  viewerSteps = { p: previous, n: next };
  const scrolled = viewerFor?.drawing === drawing ? dialog.querySelector("aside").scrollTop : 0;
  dialog.className = ["boxes", "masks", "keypoints", "maps", "labels"].filter(flipped).map((name) => `hide-${name}`).join(" ");
  fill(dialog,
    make("div", { class: "bar-of-tools" },
      make("h2", { id: "viewed" }, image.name),
      make("span", {},
        button("−", () => zoom.scale(1 / ZOOM_STEP), { id: "out", "aria-label": "Zoom out" }),
        button("+", () => zoom.scale(ZOOM_STEP), { id: "in", "aria-label": "Zoom in" }),
        button("Whole", () => zoom.move(0.5, 0.5, 1), { id: "whole" })),
      make("span", {},
        button("Previous", () => previous?.(), { id: "previous", "aria-disabled": String(!previous) }),
        button("Next", () => next?.(), { id: "next", "aria-disabled": String(!next) })),
      button("Close", () => dialog.close(), { id: "close" })),
    make("div", { class: "switches" }, viewerSwitches(report, drawing)),
    make("div", { class: "viewport", id: "viewport", tabindex: 0, role: "group", "aria-label": "The image. Arrows pan it." },
      panes.map((pane, index) => paneFigure(pane, stages[index]))),
    viewerFindings(report, drawing, source, chosen));
  if (!dialog.open) dialog.showModal();
  (dialog.querySelector(`[id="${focused}"]:not(:disabled)`) ?? dialog.querySelector("#viewport")).focus({ preventScroll: true });
  dialog.querySelector("aside").scrollTop = scrolled;
  zoom.attach(stages.map((svg, index) => [svg, panes[index].size]));
  const given = viewed("zoom").split("_").map(Number), bounds = entry && boundsOf(entry);
  if (given.length === 3 && given.every(Number.isFinite)) zoom.set(...given);
  else if (viewerFor?.drawing === drawing && viewerFor.entry === entry) zoom.scale(1);
  else if (bounds && stages.length) zoom.focus(bounds);
  else zoom.set(0.5, 0.5, 1);
  viewerFor = { drawing, entry };
}

function onViewerKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const pan = (across, down) => !event.target.closest("aside") && dialog.querySelector(".stage") && (() => zoom.pan(across * PAN_STEP, down * PAN_STEP));
  const larger = () => zoom.scale(ZOOM_STEP);
  const act = {
    ...viewerSteps, "+": larger, "=": larger, "-": () => zoom.scale(1 / ZOOM_STEP), 0: () => zoom.move(0.5, 0.5, 1),
    arrowleft: pan(-1, 0), arrowright: pan(1, 0), arrowup: pan(0, -1), arrowdown: pan(0, 1),
  }[event.key.toLowerCase()];
  if (!act) return;
  event.preventDefault();
  act();
}
