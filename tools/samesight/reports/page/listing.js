// The list of differences, with its search, filters, order and pages.

const ROWS_ON_A_PAGE = 24;
const byName = new Intl.Collator("en", { numeric: true }).compare;

// Adds what listing.py packed. The images come in the order of the drawings.
async function unpack(report) {
  const text = atob(report.listing), bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const listed = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  report.images = listed.images.map(([name, ...counts]) => ({ name, counts }));
  report.classes = new Map(listed.classes);
  report.kinds = new Map(listed.kinds);
  report.stamps = new Map(report.drawings.flatMap(({ stamps = [] }) => stamps));
  report.rows = listed.rows.map(([image, place, outcome, kind, label, score, words]) =>
    ({ image, place, outcome: OUTCOMES[outcome], kind, class: label, score, text: words }));
}

// Each gives a row's rank. Rows are stored worst first, and sorting keeps that among equals.
const ORDERS = new Map([
  ["score", ["Highest score first", () => (row) => -row.score]],
  ["count", ["Images with most differences", ({ images }) => (row) => row.image / images.length - images[row.image].counts[2]]],
  ["image", ["By image", ({ images }) => ranks(images.map(({ name }, index) => [index, name]), "image")]],
  ["class", ["By class", ({ classes }) => ranks([...classes], "class")]],
]);

function ranks(named, key) {
  const places = new Map(named.sort((a, b) => byName(a[1], b[1])).map(([value], place) => [value, place]));
  return (row) => places.get(row[key]) ?? places.size;
}

function matchingRows(report) {
  const terms = viewed("q").toLowerCase().split(/\s+/).filter(Boolean);
  const wanted = FILTERS.slice(1).map((key) => [key, viewed(key)]).filter(([, value]) => value);
  const searched = (row) => (row.searched ??= `${report.images[row.image].name}\n${report.classes.get(row.class) ?? ""}\n${row.text}`.toLowerCase());
  const rows = report.rows.filter((row) => wanted.every(([key, value]) => row[key] === value) && terms.every((term) => searched(row).includes(term)));
  const rank = ORDERS.get(viewed("sort"))?.[1](report);
  return rank ? rows.sort((a, b) => rank(a) - rank(b)) : rows;
}

function tallyOf([agree, borderline, differ]) {
  return agree + borderline + differ ? `${number(differ)} differ, ${number(borderline)} borderline, ${number(agree)} agree` : "Neither side found anything.";
}

function opener(where, label, ...children) {
  const open = () => go({ ...cleared(OF_THE_VIEWER), ...where }, true);
  return make("div", { class: "opener", onclick: open }, children,
    make("button", { type: "button", class: "enlarge", "aria-label": label, "aria-haspopup": "dialog" }, "Enlarge"));
}

function differenceCard(report, row, withUndone = false) {
  const { name, counts } = report.images[row.image], drawing = report.drawings[row.image], entry = entryOf(report, row);
  const shown = drawing && (entry || row.place === null) && preview(report, drawing, entry, withUndone);
  const words = row.place === null ? tallyOf(counts) : row.text || report.classes.get(row.class) || "Both sides give the same.";
  return make("article", { class: shown ? "pictured" : "bare" },
    make("div", { class: "said" }, badge(row.outcome), make("p", {}, words), make("h3", { class: "faint" }, "image ", make("bdi", {}, name))),
    shown && opener({ image: row.image, finding: row.place }, `Enlarge image ${name}`, shown));
}

// Gives its element, and the function that brings it in line with the view.
function differences(report) {
  const change = (key) => (event) => go({ [key]: event.target.value, page: "" });
  const choice = (key, label, all, options) => make("select", { name: key, "aria-label": label, hidden: !options.length && "", onchange: change(key) },
    make("option", { value: "" }, all), options.map(([value, text]) => make("option", { value }, text)));
  const sorted = (names) => [...names].sort((a, b) => byName(a[1], b[1]));
  const unused = { score: !report.rows.some((row) => row.score), class: !report.classes.size, count: report.unit === "image" };
  const controls = [
    make("input", { type: "search", name: "q", "aria-label": "Search", placeholder: "Search images, classes and words", oninput: change("q") }),
    choice("outcome", "Outcome", "All outcomes", OUTCOMES.toReversed().map((name) => [name, name])),
    choice("kind", "Kind of difference", "All kinds", sorted(report.kinds)),
    choice("class", "Class", "All classes", sorted(report.classes)),
    choice("sort", "Order", "Worst first", [...ORDERS].filter(([key]) => !unused[key]).map(([key, [text]]) => [key, text])),
  ];
  const count = make("p", { class: "count faint", role: "status" }), list = make("div", { class: "rows" }), pages = make("nav", { class: "pages", "aria-label": "Pages" });
  const title = make("h2", { id: "differences", tabindex: -1 }, "All differences");
  const clear = button("Clear", () => { go(cleared(OF_THE_LIST)); controls[0].focus(); });
  let drawnFor = null;

  function update() {
    const wanted = JSON.stringify(OF_THE_LIST.map(viewed));
    if (wanted === drawnFor) return;
    drawnFor = wanted;
    for (const control of controls) if (control.value !== viewed(control.name)) control.value = viewed(control.name);
    clear.hidden = !OF_THE_LIST.some(viewed);
    const rows = (report.matching = matchingRows(report)), last = Math.max(Math.ceil(rows.length / ROWS_ON_A_PAGE), 1);
    const page = viewedIndex("page", last + 1) || 1, agreeing = rows.filter((row) => row.outcome === "agrees").length;
    const turn = (text, to) => button(text, () => { go({ page: to }, true); title.focus(); }, { disabled: (to < 1 || to > last) && "" });
    fill(count, `Differences: ${number(rows.length - agreeing)}. Images with none: ${number(agreeing)}.`,
      report.drawings.length < report.images.length && ` The worst ${number(report.drawings.length)} of ${number(report.images.length)} images have pictures.`,
      report.unlisted > 0 && ` The ${number(report.unlisted)} slightest rows did not fit, and are in the JSON report.`,
      report.drawings.some((drawing) => !drawing.photo) && " Some photographs were not found. Name their folder with --images.");
    fill(list, rows.slice((page - 1) * ROWS_ON_A_PAGE, page * ROWS_ON_A_PAGE).map((row) => differenceCard(report, row)));
    fill(pages, last > 1 && [turn("Previous", page - 1), make("span", {}, `Page ${number(page)} of ${number(last)}`), turn("Next", page + 1)]);
  }

  const node = make("section", { class: "differences" }, title, make("div", { class: "filters", role: "search" }, controls, clear), count, list, pages);
  return { node, update };
}
