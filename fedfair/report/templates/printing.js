// Readies the page for paper: opens every section, and gives each chart a copy at a sheet's width.
// The style sheet decides what is printed, by the reader's choice in the Print menu.
"use strict";
const printing = (() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const menu = document.querySelector("[name=print]");
  const PAPER = 680; // the width that a sheet leaves, in pixels
  const opened = [];

  // The short print sets its charts two abreast.
  const width = () => (menu?.value === "answers" ? PAPER / 2 - 10 : PAPER);
  function undrawn() {
    const printed = { answers: ".evidence figure.chart", everything: "figure.chart" }[menu?.value ?? "everything"];
    return printed ? all(printed).filter((figure) => Number(figure.querySelector(".paper")?.dataset.width) !== width()) : [];
  }

  // Drawing is asynchronous, and a browser that is about to print does not wait for it. So the
  // copies are drawn ahead, one at a time, which leaves the page free to answer the reader.
  async function drawAhead() {
    document.body.ariaBusy = undrawn().length > 0;
    for (;;) {
      await new Promise((resume) => setTimeout(resume));
      const [next] = undrawn();
      if (!next) break;
      await charts.drawForPaper(next, width());
    }
    document.body.ariaBusy = false;
  }

  let ready = Promise.resolve();
  // A chart that cannot be drawn must not stop the rest from being printed.
  const prepare = () => (ready = ready.then(drawAhead).catch(reportError));

  addEventListener("beforeprint", () => {
    for (const figure of undrawn()) charts.drawForPaper(figure, width());
    // A chart's numbers are printed only if the reader has opened them.
    const closed = all("details:not([open], .numbers)");
    for (const each of closed) each.open = true;
    opened.push(...closed);
  });
  addEventListener("afterprint", () => opened.splice(0).forEach((each) => (each.open = false)));
  document.querySelector(".printing button")?.addEventListener("click", () => prepare().then(() => print()));

  return { prepare };
})();
