// The evidence in words and figures, and the tables of a benchmark and of a repair.

function evidence(report) {
  const figures = [accuracy(report), timings(report)].filter(Boolean);
  return tile("evidence", "Evidence", make("div", { class: "columns" },
    make("div", {}, make("p", {}, make("b", {}, report.basis)), bullets(report.evidence), bullets(report.notes, "faint")),
    figures.length > 0 && make("div", {}, figures)));
}

function timings({ timings: sides }) {
  const rows = SIDES.filter((side) => sides[side].timing).map((side) => {
    const { device, timing } = sides[side];
    return [device ? `${side}, ${device}` : side, ...[timing.compile_s, timing.warmup_s, timing.median_s].map(duration), short(timing.images_per_s)];
  });
  return rows.length > 0 && table("Timings", ["", "compile", "warm-up", "median", "images/s"], rows);
}

function accuracy({ accuracy: found }) {
  return found && make("div", { class: "accuracy" },
    make("p", {}, found.title), table("COCO AP", found.rows[0], found.rows.slice(1)), found.notes.map((note) => faint(note)));
}

function benchmark({ model, runs, threads, rows, speeds = [], notes = [] }) {
  const fastest = Math.max(...rows.map((each) => each.images_per_s));
  const head = ["runner", "verdict", "images/s", "speed-up", "median", "p99", "compile", "warm-up", "peak memory"];
  return tile("benchmark", "Benchmark",
    make("p", {}, make("b", {}, model), `, from file to result, ${number(runs)} runs`, threads && ` on ${threads} thread${threads === 1 ? "" : "s"}`),
    table("Benchmark", head, rows.map((each) => [
      `${each.runner}, ${each.device}`,
      each.verdict ? badge(each.verdict) : "reference",
      bar(each.images_per_s / fastest, short(each.images_per_s)),
      `${(each.images_per_s / rows[0].images_per_s).toFixed(2)}×`,
      ...[each.median_s, each.p99_s, each.compile_s, each.warmup_s].map(duration),
      each.peak_memory_mb === null ? "-" : `${number(Math.round(each.peak_memory_mb))} MB`,
    ])),
    speeds.map(({ slower, text }) => make("p", {}, slower ? make("strong", {}, text) : text)),
    notes.map((note) => faint(note)));
}

function repair(trade) {
  return tile("repair", "What repair tried",
    make("div", { class: "columns" },
      make("div", {}, make("p", {}, make("b", {}, trade.headline)), faint(withCode(trade.notes.join(" "))), table("Mixes", trade.rows[0], trade.rows.slice(1))),
      tradePlot(trade)));
}
