// Shows one attribute at a time, draws charts as they come into view, and opens all for printing.
"use strict";
(() => {
  document.documentElement.classList.add("live");
  const all = (selector) => [...document.querySelectorAll(selector)];
  const figures = all("figure.chart");
  const draw = (figure) => charts.draw(figure, JSON.parse(figure.querySelector("script").textContent), figure.querySelector("details")?.open);
  const isStale = (figure) => figure.clientWidth && Math.abs(figure.clientWidth - (figure.dataset.width ?? 0)) > 20;

  const watcher = new IntersectionObserver(
    (entries) => entries.filter((each) => each.isIntersecting && each.target.checkVisibility() && isStale(each.target)).forEach((each) => draw(each.target)),
    { rootMargin: "600px" },
  );
  const watch = () => figures.forEach((figure) => (watcher.unobserve(figure), watcher.observe(figure)));
  document.addEventListener("toggle", watch, true);

  function choose(attribute) {
    for (const each of all("[data-attribute]")) each.hidden = Number(each.dataset.attribute) !== attribute;
    for (const each of all("#attributes input")) each.checked = Number(each.value) === attribute;
    explorer.attribute.selectedIndex = attribute;
    watch();
  }

  function follow() {
    const target = document.getElementById(location.hash.slice(1));
    if (target?.matches("details")) {
      target.open = true;
      target.scrollIntoView();
    }
  }

  let width = innerWidth;
  addEventListener("resize", () => {
    if (Math.abs(innerWidth - width) > 20) {
      width = innerWidth;
      explorer?.update();
      watch();
    }
  });
  addEventListener("hashchange", follow);
  for (const link of all("nav a")) link.addEventListener("click", () => link.hash === location.hash && follow());

  let closed = [];
  addEventListener("beforeprint", () => {
    figures.filter((figure) => !figure.querySelector(".plot")).forEach(draw);
    closed = all("details:not([open], .unprinted)");
    for (const each of closed) {
      each.open = true;
      each.fill?.();
    }
  });
  addEventListener("afterprint", () => closed.forEach((each) => (each.open = false)));

  if (explorer) {
    explorer.attribute.addEventListener("input", () => choose(explorer.attribute.selectedIndex));
    for (const each of all("#attributes input")) each.onchange = () => (choose(Number(each.value)), explorer.update());
    choose(0);
    explorer.update();
  }
  watch();
  follow();
})();
