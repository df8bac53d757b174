// Draws a chart from its definition, says each mark's values, and gives it its table.
"use strict";
const charts = (() => {
  const config = JSON.parse(document.getElementById("config").textContent);
  const LONG = 20; // rows, beyond which a table scrolls
  const NARROW = 480;

  function element(tag, properties = {}, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  function said(value) {
    if (typeof value !== "number") return value ?? "–";
    const digits = Number.isInteger(value) ? 0 : Math.abs(value) >= 1 ? 2 : Math.abs(value) >= 0.1 ? 3 : 4;
    return value.toFixed(digits).replace("-", "−");
  }

  // The style sheet says under a table of this class that it scrolls sideways.
  const overflows = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      const frame = target.closest(".scrolls");
      requestAnimationFrame(() => frame.parentNode?.classList.toggle("overflows", frame.scrollWidth > frame.clientWidth + 1));
    }
  });
  const watchOverflow = (frame) => [frame, ...frame.children].forEach((each) => overflows.observe(each));
  document.querySelectorAll(".scrolls").forEach(watchOverflow);

  // The first columns, as many as `names`, say what a row is about, and stay in view.
  function table(title, columns, rows, names) {
    const isText = columns.map((_, at) => rows.some((row) => typeof row[at] === "string" && /\p{L}/u.test(row[at].replace(" to ", ""))));
    const kinds = columns.map((_, at) => (at < (names ?? (isText[1] ? 2 : 1)) ? "text name" : isText[at] ? "text" : ""));
    const line = (tag, cells) => element("tr", {}, ...cells.map((text, at) => element(tag, { className: kinds[at] }, text)));
    const body = element("tbody");
    for (const row of rows) body.append(line("td", row.map(said)));
    const whole = element("table", {}, element("thead", {}, line("th", columns)), body);
    const frame = element("div", { className: rows.length > LONG ? "scrolls long" : "scrolls", tabIndex: 0, role: "group", ariaLabel: title }, whole);
    watchOverflow(frame);
    return frame;
  }

  // In place of the table that is there, and scrolled as far as that one was.
  function replaceTable(place, title, columns, rows, names = 1) {
    const [before, after] = [place.querySelector(".scrolls"), table(title, columns, rows, names)];
    const { scrollLeft } = before;
    for (const each of [before, ...before.children]) overflows.unobserve(each);
    before.replaceWith(after);
    after.scrollLeft = scrollLeft;
  }

  const readout = element("div", { id: "readout", role: "status" });
  document.body.append(readout);
  let pointed = null;

  function point(mark, columns) {
    pointed?.classList.remove("pointed");
    pointed = mark;
    readout.textContent = "";
    if (!mark) return;
    mark.classList.add("pointed");
    const row = mark.__data__.datum;
    readout.textContent = columns.filter((name) => row[name] != null).map((name) => `${name}: ${said(row[name])}`).join("\n");
    const box = mark.getBoundingClientRect();
    readout.style.left = "0";
    const left = Math.min(box.left + box.width / 2, document.documentElement.clientWidth - readout.offsetWidth - 8);
    readout.style.left = `${scrollX + Math.max(left, 4)}px`;
    readout.style.top = `${scrollY + box.bottom + 8}px`;
  }

  // One stop for the Tab key, within which the arrows move from mark to mark.
  function listen(plot, columns) {
    const marks = () => [...plot.querySelectorAll(".role-mark:is(.mark-symbol, .mark-rect) > path")].filter((each) => each.__data__?.datum._row);
    const nearest = ({ clientX, clientY, target }) => {
      const all = marks();
      if (all.includes(target)) return target;
      const far = all.map((each) => {
        const box = each.getBoundingClientRect();
        return Math.hypot(box.x + box.width / 2 - clientX, box.y + box.height / 2 - clientY);
      });
      const least = Math.min(...far);
      return least < 40 ? all[far.indexOf(least)] : null;
    };
    plot.onpointermove = plot.onpointerdown = (event) => point(nearest(event), columns);
    plot.onpointerleave = (event) => event.pointerType === "mouse" && point(null);
    plot.onfocus = () => plot.contains(pointed) || point(marks()[0], columns);
    plot.onblur = () => plot.contains(pointed) && point(null);
    plot.onkeydown = (event) => {
      const all = marks();
      const at = all.indexOf(pointed);
      const next = { ArrowRight: at + 1, ArrowDown: at + 1, ArrowLeft: at - 1, ArrowUp: at - 1, PageDown: at + 50, PageUp: at - 50, Home: 0, End: all.length }[event.key];
      if (event.key === "Escape") point(null);
      if (next === undefined) return;
      event.preventDefault();
      point(all[Math.max(0, Math.min(next, all.length - 1))], columns);
    };
  }

  async function plot(place, panel, values, width) {
    const spec = { ...structuredClone(panel), data: { values }, width, autosize: { type: "fit-x", contains: "padding" }, background: null };
    for (const { legend } of spec.layer.flatMap((layer) => Object.values(layer.encoding))) {
      if (legend?.columns && width < NARROW) Object.assign(legend, { columns: 2, labelLimit: width / 2 - 50 });
    }
    const options = { config: { ...config, aria: false }, renderer: "svg", actions: false, ast: true, tooltip: false, defaultStyle: false, hover: false, logLevel: 1 };
    const drawn = element("div");
    const { view } = await vegaEmbed(drawn, spec, options);
    view.finalize();
    const svg = drawn.querySelector("svg");
    svg.ariaHidden = true;
    place.replaceChildren(svg);
  }

  const embedded = (figure) => JSON.parse(figure.querySelector("script").textContent);
  const records = (columns, rows) => rows.map((row) => Object.fromEntries([["_row", true], ...columns.map((name, at) => [name, row[at]])]));

  // Into a figure that has its caption. The table is made when it is asked for.
  function draw(figure, { title, panels, columns, rows } = embedded(figure)) {
    const shown = columns.filter((name) => !name.startsWith("_"));
    const label = `${title}. The arrow keys move between marks.`;
    const places = panels.map(() => element("div", { className: "plot", tabIndex: 0, role: "application", ariaLabel: label }));
    const open = figure.querySelector(".numbers")?.open ?? false;
    const numbers = element("details", { open, className: "numbers" }, element("summary", {}, "Show the numbers"));
    const fill = () => {
      const cells = rows.map((row) => shown.map((name) => row[columns.indexOf(name)]));
      if (numbers.open && numbers.children.length < 2) numbers.append(table(title, shown, cells));
    };
    numbers.ontoggle = fill;
    fill();
    const before = [...figure.querySelectorAll(".panels > .plot")];
    places.forEach((place, at) => place.append(...(before[at]?.children ?? []))); // until the new one is ready
    const drawn = element("div", { className: "panels", ariaBusy: true }, ...places);
    figure.replaceChildren(...figure.querySelectorAll("figcaption, script, .paper"), drawn, numbers);
    figure.dataset.width = figure.clientWidth;
    const drawing = places.map((place, at) => {
      listen(place, shown);
      return plot(place, panels[at], records(columns, rows), place.clientWidth || 660 / Math.min(panels.length, 2));
    });
    return Promise.all(drawing).then(() => (drawn.ariaBusy = false));
  }

  // A second copy of a page's chart, which shows only in print.
  function drawForPaper(figure, width) {
    const { panels, columns, rows } = embedded(figure);
    // Three panels in a row keep the largest chart on one sheet with its caption.
    const across = panels.length > 4 ? 3 : Math.min(panels.length, 2);
    const places = panels.map(() => element("div", { className: "plot" }));
    const copy = element("div", { className: "paper" }, ...places);
    copy.dataset.width = width;
    copy.style.setProperty("--across", across);
    figure.querySelector(".paper")?.remove();
    figure.querySelector("figcaption").after(copy);
    return Promise.all(places.map((place, at) => plot(place, panels[at], records(columns, rows), width / across)));
  }

  // A page's charts are drawn as they come into view, and again if their width has changed.
  const isStale = (figure) => figure.clientWidth && Math.abs(figure.clientWidth - (figure.dataset.width ?? 0)) > 20;
  const watcher = new IntersectionObserver(
    (entries) => {
      if (matchMedia("print").matches) return;
      for (const { isIntersecting, target } of entries) if (isIntersecting && target.checkVisibility() && isStale(target)) draw(target);
    },
    { rootMargin: "600px" },
  );
  const watch = () => document.querySelectorAll("figure.chart").forEach((figure) => (watcher.unobserve(figure), watcher.observe(figure)));
  document.addEventListener("toggle", watch, true);

  return { draw, drawForPaper, watch, element, replaceTable };
})();
