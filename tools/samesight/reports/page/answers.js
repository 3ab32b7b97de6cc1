// The first screen: ship or not, how much is lost, which part is at fault, what to change, and the worst of it.

const PARTS = {
  input: "From the image to the tensor: decoding, resizing, colours and scaling.",
  network: "From tensor to tensors: the exported graph, its precision and the runtime.",
  output: "From the tensors to the result: decoding, thresholds, NMS and coordinates.",
};
const SPOTLIGHT_AMONG = 20, MOST_LINES = 6;

const tile = (name, title, ...children) => make("section", { class: `card ${name}` }, make("h2", {}, title), children);
// Commands and flags are not broken at their hyphens.
const asCode = (parts, kind) => parts.map((part, index) => (index % 2 ? make("code", { class: kind }, part.replaceAll("`", "")) : part));
const withCode = (text) => asCode(text.split(/(`samesight \w+`|`check`|`--save FOLDER`|(?<=[ (])--[a-z-]{2,24})/), "unbroken");
const bullets = (texts, kind) => texts.length > 0 && folded(texts.map((text) => make("li", { class: kind }, withCode(text))), MOST_LINES);

function heading(report) {
  const tone = TONES[report.verdict];
  return make("header", { class: tone },
    make("div", {}, make("h1", {}, sign(tone), report.decision), make("p", {}, report.headline)),
    make("dl", { class: "sides" }, SIDES.map((side) => [
      make("dt", { class: "faint" }, swatch(side), side),
      make("dd", {}, report.sides[side],
        side === "candidate" && report.speedup && make("b", { class: "speedup" }, ` ${report.speedup.toFixed(1)}× as fast`)),
    ])));
}

function lost({ loss }) {
  if (!loss) return tile("lost", "How much is lost", make("p", { class: "figure" }, "Not measured"), faint("These results give no metric."));
  const scale = lossScale([[loss.low, loss.high, loss.measured ?? 0]], loss.budget);
  return tile("lost", "How much is lost",
    make("p", { class: "figure" }, loss.figure, make("small", {}, ` of ${loss.metric}`)),
    interval(scale, loss.measured ?? loss.estimate, loss.low, loss.high), lossAxis(scale),
    faint(loss.lines.join(" ")));
}

function located(report) {
  const step = (part) => {
    const faulty = report.parts.includes(part);
    return make("li", { class: faulty && "bad" }, faulty && sign("bad"), part, faulty && make("span", { class: "unseen" }, ", at fault"));
  };
  return tile("where", "Which part is at fault",
    make("p", { class: "figure" }, report.where),
    make("ol", { class: "parts" }, Object.keys(PARTS).map(step)),
    (report.places.length ? report.places : report.parts.map((part) => PARTS[part])).map((line) => faint(line)));
}

function advice(report) {
  const fix = ([words, text]) => {
    const code = make("code", {}, text.split(/(?<![^ ])(--[a-z-]+)/).map((part, index) => (index % 2 ? make("span", { class: "unbroken" }, part) : part)));
    return make("div", { class: "fix" }, faint(`${words}:`), code, copyButton(code));
  };
  return tile("change", "What to change",
    report.causes.map((cause) => make("div", { class: "cause" },
      make("p", {}, make("b", {}, cause.text), " ", asCode(cause.remedy.split("`"))),
      cause.fixes.map(fix),
      faint(cause.evidence, " The cause is ", make("code", {}, cause.id), cause.page ? `, in samesight's ${cause.page}.` : "."))),
    report.next.map((line) => make("p", {}, withCode(line))),
    bullets(report.caveats, "faint"));
}

// One that can also be seen with the cause undone shows more.
function spotlight(report) {
  const drawn = report.rows.slice(0, SPOTLIGHT_AMONG).filter((row) => row.outcome !== "agrees" && entryOf(report, row));
  const isUndone = (each) => {
    const drawing = report.drawings[each.image], entry = entryOf(report, each);
    return each.outcome === drawn[0].outcome && drawing.undone && (!hasShapes(entry) || undoneEntry(entry, drawing));
  };
  const row = drawn.find(isUndone) ?? drawn[0];
  if (!row) return null;
  const title = row !== report.rows[0] ? "One of the worst differences" : row.outcome === "differs" ? "The worst difference" : "The largest difference";
  return tile("spotlight", title, differenceCard(report, row, true),
    report.verdict === "same" && faint("Even a sound port has a few such. The verdict has weighed them."),
    filterButton("See all the differences", {}));
}

function feeding(report) {
  if (!report.inputs.length) return null;
  const drawing = inputDrawing(report.inputs[0]), [width, height] = drawing.sizes.expected;
  return tile("feeding", "What the model was fed",
    opener({ image: "input0" }, "Enlarge the inputs",
      make("div", { class: "panes", style: `--shape: ${clamp(width / height, 1, 4)}` },
        mapPanes(drawing).map((pane) => paneFigure(pane, wholeStage(pane))))),
    faint(drawing.key));
}

function firstScreen(report, trade) {
  return [
    heading(report),
    make("div", { class: "answers" }, lost(report), located(report), advice(report)),
    trade && repair(trade),
    make("div", { class: "proofs" }, spotlight(report), feeding(report), evidence(report)),
  ];
}
