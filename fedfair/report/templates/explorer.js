// The reader's own question: an attribute, a measure, a strategy, a party and an operating point.
"use strict";
const explorer = (() => {
  const source = document.getElementById("explorer");
  if (!source) return null;
  const data = JSON.parse(source.textContent);
  const { element } = charts;
  const form = document.querySelector(".controls");
  const controls = form.elements;
  const ALONE = data.models.length;
  const VERBS = { worse: "Joining widened it", better: "Joining narrowed it", unclear: "The change is within noise" };
  // Each rate's hits and rows, from the true and false positives and negatives.
  const RATES = {
    selection_rate: (c) => [c.tp + c.fp, c.tp + c.fp + c.tn + c.fn],
    true_positive_rate: (c) => [c.tp, c.tp + c.fn],
    false_positive_rate: (c) => [c.fp, c.fp + c.tn],
    accuracy: (c) => [c.tp + c.tn, c.tp + c.fp + c.tn + c.fn],
    specificity: (c) => [c.tn, c.fp + c.tn],
    ppv: (c) => [c.tp, c.tp + c.fp],
  };

  const sum = (values) => values.reduce((total, each) => total + each, 0);
  const hundred = (share) => (share == null ? null : 100 * share);
  const points = (share) => (100 * share).toFixed(1).replace(/^-(0\.0)$/, "$1").replace("-", "−");
  const records = ({ columns, rows }, key) => (rows[key] ?? []).map((row) => Object.fromEntries(columns.map((name, at) => [name, row[at]])));

  function atCut(key, bin) {
    const groups = data.scores[key] ?? [];
    const cells = (without, within) => {
      const [fp, tp] = [without, within].map((counts) => sum(counts.slice(bin)));
      return { fp, tp, tn: sum(without) - fp, fn: sum(within) - tp };
    };
    // The last two are of people, by whom floors go. Unless rows have weights, they are the first two.
    const everyone = sum(groups.flatMap((each) => each.slice(-2).map(sum)));
    return groups.map(([group, ...bins]) => {
      const [counts, people] = [cells(...bins), cells(...bins.slice(-2))];
      const [weight, rows] = [counts, people].map((each) => sum(Object.values(each)));
      const rates = Object.entries(RATES).map(([name, rate]) => {
        const [hits, among] = rate(counts);
        return [name, rate(people)[1] >= data.floor[0] ? hits / among : null];
      });
      return { group, rows, weight, flagged: counts.fp + counts.tp, counts: rows > data.floor[1] * everyone, ...Object.fromEntries(rates) };
    });
  }

  function gapOf(groups, metric) {
    const spreads = metric.figures.map((name) => {
      const known = groups.filter((each) => each.counts && each[name] != null).map((each) => each[name]);
      return known.length < 2 ? NaN : Math.max(...known) - Math.min(...known);
    });
    const widest = Math.max(...spreads);
    return Number.isNaN(widest) ? null : widest;
  }

  function audited(row) {
    if (row?.joined == null) return `It cannot be estimated: ${row?.reason || "there are too few rows"}.`;
    if (row.benefit == null) return `It is ${points(row.joined)} points (95% interval ${points(row.joined_low)} to ${points(row.joined_high)}).`;
    const sign = row.benefit > 0 ? 1 : -1;
    const ends = [row.low, row.high].map((end) => sign * end).sort((a, b) => a - b).map(points);
    const change = `${points(sign * row.benefit)} ${sign > 0 ? "narrower" : "wider"} (95% interval ${ends.join(" to ")})`;
    return `It is ${points(row.joined)} points, against ${points(row.standalone)} alone. ${VERBS[row.verdict]}: ${change}.`;
  }

  function moved(sides, metric) {
    const said = sides.map(([name, groups]) => {
      const gap = gapOf(groups, metric);
      const share = points(sum(groups.map((each) => each.flagged)) / sum(groups.map((each) => each.weight)));
      const whose = data.paired ? `${name}, it` : "It";
      return `${whose} ${gap == null ? "cannot be estimated" : `is ${points(gap)} points`}, with ${share}% predicted positive.`;
    });
    return `${said.join(" ")} A moved cut has no verdict, and leaves out a group where it has few rows.`;
  }

  function whyFixed(key, metric, model) {
    if (!metric.figures.every((name) => name in RATES)) return "this measure cannot be worked out at another cut";
    if (data.models[model].repaired) return "a repair is made for its own cut";
    return data.scores[key] ? "" : "too few rows, or the run kept no scores for this choice";
  }

  function show(id, title, reading, chart, open) {
    const place = document.getElementById(id);
    place.hidden = !chart.rows.length;
    if (place.hidden) return;
    const figure = place.firstChild ?? place.appendChild(element("figure", {}, element("figcaption")));
    figure.firstChild.replaceChildren(element("b", {}, title), " ", element("span", {}, reading));
    charts.draw(figure, { title, ...chart }, figure.querySelector("details")?.open ?? open);
  }

  // With a legend of only the values that are there.
  function fitted(panel, field, present, height) {
    const copy = { ...structuredClone(panel), ...(height ? { height } : {}) };
    for (const { field: own, scale } of copy.layer.flatMap((layer) => Object.values(layer.encoding))) {
      if (own !== field) continue;
      scale.range = scale.range.filter((_, at) => present.includes(scale.domain[at]));
      scale.domain = scale.domain.filter((each) => present.includes(each));
    }
    return copy;
  }

  function showRates(sides, metric) {
    const rows = metric.figures.flatMap((name) =>
      sides.flatMap(([model, groups]) =>
        groups.filter((each) => each[name] != null).map((each) => [data.figures[name], each.group, model, each.rows, hundred(each[name])]),
      ),
    );
    const groups = new Set(rows.map((row) => row[1])).size;
    const panels = [...new Set(rows.map((row) => row[0]))].map((name) => ({
      ...fitted(data.panels.rates, "Model", rows.map((row) => row[2]), 26 * groups),
      title: name,
      transform: [{ filter: { field: "Figure", oneOf: [name] } }],
    }));
    show("rates", "Each group's figures", "", { panels, columns: ["Figure", "Group", "Model", "Rows", "Value (%)"], rows }, groups < 4);
  }

  function showCuts(keys, metric, bin) {
    const bins = Array.from({ length: data.bins - 1 }, (_, at) => at + 1);
    const all = keys.flatMap(([name, key]) => bins.map((at) => [name, at / data.bins, hundred(gapOf(atCut(key, at), metric)), at === bin ? "yes" : ""]));
    const rows = all.filter((row) => row[2] != null);
    const panels = [fitted(data.panels.cuts, "Model", rows.map((row) => row[0]))];
    const chart = { panels, columns: ["Model", "Cut", "Gap (points)", "_here"], rows: rows.length > 2 * keys.length ? rows : [] };
    show("cuts", "The gap at every cut", "With the same cut at every party.", chart, false);
  }

  function showParties(model, attribute, metric) {
    const found = data.parties.slice(1).map((name, at) => ({ name, ...records(data.verdicts, `${model} ${at + 1} ${attribute}`).find((row) => row.metric === metric.id) }));
    const [value, ...ends] = data.paired ? ["benefit", "low", "high"] : ["joined", "joined_low", "joined_high"];
    const known = found.filter((row) => row[value] != null).sort((a, b) => (a[value] - b[value]) * (data.paired ? 1 : -1));
    const rows = known.map((row) => [row.name, ...(data.paired ? [row.finding] : []), ...[value, ...ends].map((name) => hundred(row[name]))]);
    const height = known.length > 60 ? 400 : known.length * (known.length > 20 ? 14 : 24);
    const panels = [fitted(data.panels.parties, "Finding", known.map((row) => row.finding), height)];
    const columns = ["Party", ...(data.paired ? ["Finding", "Benefit (points)"] : ["Gap (points)"]), "Low", "High"];
    const title = data.paired ? "What joining did at each party" : "Each party's gap";
    show("each-party", title, "At the audit's own cut, with 95% intervals.", { panels, columns, rows: data.parties.length > 2 ? rows : [] }, false);
  }

  function update(event) {
    const [attribute, model, party] = ["attribute", "model", "party"].map((name) => controls[name].selectedIndex);
    const metric = data.metrics[controls.metric.selectedIndex];
    const keys = [[data.paired ? "Joined" : "Model", `${model} ${party} ${attribute}`], ["Alone", `${ALONE} ${party} ${attribute}`]];
    const fixed = whyFixed(keys[0][1], metric, model);
    controls.cut.disabled = Boolean(fixed);
    const bin = fixed ? 0 : controls.cut.valueAsNumber;
    controls.at.value = controls.cut.ariaValueText = bin ? `a risk above ${bin / data.bins}` : `as audited${fixed ? `; ${fixed}` : ""}`;
    const sides = keys.map(([name, key]) => [name, bin ? atCut(key, bin) : records(data.groups, key)]).filter(([, groups]) => groups.length);
    const verdict = records(data.verdicts, keys[0][1]).find((row) => row.metric === metric.id);
    document.getElementById("finding").replaceChildren(
      element("b", {}, `${metric.name}:`),
      ` the widest difference between two groups in ${metric.meaning}. ${bin ? moved(sides, metric) : audited(verdict)}`,
    );
    showRates(sides, metric);
    showCuts(fixed ? [] : keys, metric, bin);
    if (![controls.cut, controls.party].includes(event?.target)) showParties(model, attribute, metric);
  }

  for (const [name, options] of Object.entries({ metric: data.metrics, model: data.models, party: data.parties })) {
    controls[name].append(...options.map((each) => new Option(each.name ?? each)));
  }
  controls.metric.selectedIndex = data.metric;
  form.oninput = update;
  form.onsubmit = (event) => event.preventDefault();
  return { update, attribute: controls.attribute };
})();
