// Puts the page together, and keeps it in line with the view.

async function start() {
  const { reports, bench, trade } = JSON.parse(document.getElementById("data").textContent);
  const main = document.querySelector("main"), body = make("div", { class: "report" });
  await Promise.all(reports.map(unpack));
  const tabs = reports.map((report, index) => button([`${report.title} `, badge(report.verdict)],
    () => go({ ...cleared([...view.keys()]), tab: index || "" }, true)));
  fill(main, bench && benchmark(bench), trade && !reports.length && repair(trade),
    reports.length > 1 && make("nav", { class: "tabs", "aria-label": "Verdicts" }, tabs), body, dialog);
  let shown = null, list = null;

  onViewChange = () => {
    const report = reports[viewedIndex("tab", reports.length) ?? 0];
    if (report && report !== shown) {
      [shown, list] = [report, differences(report)];
      tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", reports[index] === report));
      document.title = `samesight: ${report.verdict}`;
      const listed = report.rows.length > 0;
      fill(body,
        listed && button("Skip to the differences", () => document.getElementById("differences").focus(), { class: "skip" }),
        firstScreen(report, trade), plotsOf(report), listed && list.node);
    }
    list?.update();
    updateViewer(report);
  };
  onViewChange();
  if (OF_THE_LIST.some(viewed)) list?.node.scrollIntoView();
  main.dataset.ready = "";
}

start();
