// Readies the page for paper: opens every section, and draws the charts at a sheet's width.
// The style sheet decides what is printed, by the reader's choice in the Print menu.
"use strict";
(() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const menu = document.querySelector("[name=print]");
  const PAPER = 680; // the width that a sheet leaves, in pixels
  const opened = [];

  addEventListener("beforeprint", () => {
    const choice = menu?.value ?? "everything";
    const printed = { answers: "figure.chart:not(.extra *)", explorer: "#explore figure", everything: "figure.chart, #explore figure" }[choice];
    // The short print sets its charts two abreast.
    for (const figure of all(printed)) charts.redraw(figure, choice === "answers" ? PAPER / 2 - 10 : PAPER);
    // A chart's numbers are printed only if the reader has opened them.
    const closed = all("details:not([open], .numbers)");
    for (const each of closed) each.open = true;
    opened.push(...closed);
  });

  addEventListener("afterprint", () => {
    for (const each of opened.splice(0)) each.open = false;
    for (const figure of all("#explore figure.for-paper")) charts.redraw(figure);
    charts.watch();
  });

  document.querySelector(".printing button")?.addEventListener("click", () => print());
})();
