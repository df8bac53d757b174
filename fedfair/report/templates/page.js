// Joins the controls, the address and what is drawn, so that the three always agree.
"use strict";
(() => {
  document.documentElement.classList.add("live");
  const all = (selector) => [...document.querySelectorAll(selector)];
  const links = new Map(all("a[href^='#']").map((link) => [link, link.hash.slice(1)]));
  const notice = document.getElementById("refused");
  let section = "";
  let lastChanged = null;

  function draw(changed) {
    if (!changed || changed.name === "print") printing.prepare();
    if (!explorer) return;
    const attribute = explorer.attribute.selectedIndex;
    for (const each of all("[data-attribute]")) each.hidden = Number(each.dataset.attribute) !== attribute;
    for (const each of all("#attributes input")) each.checked = Number(each.value) === attribute;
    if (!changed || changed.closest("#explore")) explorer.update(changed?.name === "threshold");
    pairs?.update();
    charts.watch();
  }

  // A party's page is shown in place of the report, so that it also prints alone.
  function goTo(id, scrolls) {
    section = id;
    const target = id ? document.getElementById(id) : null;
    for (const each of all("article.party")) each.classList.toggle("shown", each === target);
    if (!scrolls) return;
    const part = target?.closest("details");
    if (part) part.open = true;
    target?.scrollIntoView();
  }

  function record(asNewStep) {
    address.write(section, asNewStep);
    for (const [link, id] of links) link.setAttribute("href", address.of(id));
  }

  function restore() {
    const asked = address.read();
    draw();
    const refused = asked.refused();
    if (notice) {
      notice.hidden = !refused.length;
      notice.textContent = `This report cannot show the ${new Intl.ListFormat("en").format(refused)} that the link asks for, so it shows its usual choice.`;
    }
    // Back and Forward within one section leave the reader where they are.
    goTo(asked.section, asked.section !== section);
    if (refused.length) notice.scrollIntoView();
    lastChanged = null;
    record(false);
  }

  // Each choice is a step for Back to undo, but moves of the slider in a row are one step.
  function chose(control, within, isNewStep) {
    if (address.of(section) === (location.hash || "#")) return;
    notice.hidden = true;
    goTo(within, false);
    record(isNewStep || control.name !== "threshold" || control !== lastChanged);
    lastChanged = isNewStep ? null : control;
  }

  for (const control of address.controls) {
    control.addEventListener("input", () => draw(control));
    control.addEventListener("change", (event) => chose(control, control.closest("#explore, #pairs")?.id ?? "", Boolean(event.detail)));
  }
  for (const tab of all("#attributes input")) {
    tab.onchange = () => {
      explorer.attribute.selectedIndex = Number(tab.value);
      draw();
      chose(tab, "");
    };
  }
  for (const form of all("form")) form.onsubmit = (event) => event.preventDefault();
  // A link to where the address already points changes no address, and must still lead there.
  for (const [link, id] of links) link.addEventListener("click", () => id === section && goTo(id, true));

  let width = innerWidth;
  addEventListener("resize", () => {
    if (Math.abs(innerWidth - width) <= 20 || matchMedia("print").matches) return;
    width = innerWidth;
    explorer?.update();
    charts.watch();
  });
  addEventListener("hashchange", restore);
  // A browser may refill the controls from its own memory, after this script has set them.
  addEventListener("pageshow", (event) => (event.persisted || address.of(section) !== (location.hash || "#")) && restore());

  restore();
  charts.watch();
})();
