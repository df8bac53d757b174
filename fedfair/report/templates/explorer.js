// The reader's own question: an attribute, a measure, a strategy, a party and a threshold.
"use strict";
const explorer = (() => {
  const source = document.getElementById("explorer");
  if (!source) return null;
  const data = JSON.parse(source.textContent);
  const { element } = charts;
  const controls = document.querySelector("#explore form").elements;
  const ALONE = data.models.length;
  const VERBS = { worse: "Joining widened it", better: "Joining narrowed it", unclear: "The change is within noise" };
  // The table of decisions: each column's heading, and what a share is multiplied by.
  const DECISIONS = {
    true_positive_rate: ["Sensitivity (%)", 100],
    ppv: ["PPV (%)", 100],
    net_benefit: ["Net benefit (per 1,000)", 1000],
    selection_rate: ["Flagged (%)", 100],
  };

  const hundred = (share) => (share == null ? null : 100 * share);
  const points = (share, times = 100) => (share == null ? "–" : (times * share).toFixed(1).replace(/^-(0\.0)$/, "$1").replace("-", "−"));
  const records = ({ columns, rows }, key) => (rows[key] ?? []).map((row) => Object.fromEntries(columns.map((name, at) => [name, row[at]])));
  const atThreshold = (key, bin) => rates.byGroup(data.scores[key] ?? [], bin, data.floor);

  // What the menus say. `sides` has the name and the key of the chosen model and of training alone.
  function question() {
    const [attribute, model, party] = ["attribute", "strategy", "party"].map((name) => controls[name].selectedIndex);
    const sides = [[data.paired ? "Joined" : "Model", `${model} ${party} ${attribute}`], ["Alone", `${ALONE} ${party} ${attribute}`]];
    const by = `by ${data.attributes[attribute].name}`;
    const about = `${by}, ${party ? `at ${data.parties[party]}` : "over all parties"}`;
    return { attribute, model, party, metric: data.metrics[controls.measure.selectedIndex], sides, key: sides[0][1], by, about };
  }

  function auditedThreshold({ model, party }) {
    const of = (at) => data.thresholds[at]?.[party] ?? data.thresholds[at]?.[0] ?? [];
    const [sentence, label, low, high] = of(model);
    const [, alone] = of(ALONE);
    return { sentence: label && alone && alone !== label ? `${sentence} For training alone, it was ${alone}.` : sentence, label, low, high };
  }

  function whyFixed({ key, metric, model }) {
    if (data.models[model].repaired) return "It cannot be moved.";
    if (!data.scores[key]) return "It cannot be moved here, since the run has no counts by risk for this choice, or too few rows.";
    return metric.figures.every(rates.has) ? "" : "This measure cannot be worked out at another threshold. To move it, choose another measure.";
  }

  function verdictSentence(row) {
    if (row?.joined == null) return `It cannot be estimated: ${row?.reason || "there are too few rows"}.`;
    if (row.benefit == null) return `It is ${points(row.joined)} points (95% interval ${points(row.joined_low)} to ${points(row.joined_high)}).`;
    const sign = row.benefit > 0 ? 1 : -1;
    const ends = [row.low, row.high].map((end) => sign * end).sort((a, b) => a - b).map((end) => points(end));
    const change = `${points(sign * row.benefit)} ${sign > 0 ? "narrower" : "wider"} (95% interval ${ends.join(" to ")})`;
    return `It is ${points(row.joined)} points, against ${points(row.standalone)} alone. ${VERBS[row.verdict]}: ${change}.`;
  }

  function movedSentence({ sides, metric }, bin) {
    const said = sides.filter(([, key]) => data.scores[key]).map(([name, key]) => {
      const gap = rates.gap(atThreshold(key, bin), metric.figures);
      return `${data.paired ? `${name}, it` : "It"} ${gap == null ? "cannot be estimated" : `is ${points(gap)} points`}.`;
    });
    const blurred = data.blurred ? " Sites blur their counts by risk, so these numbers are approximate." : "";
    return `${said.join(" ")} A threshold that you choose is the same for every party and model. It has no verdict, and leaves out a group with too few people.${blurred}`;
  }

  function showFinding(asked, bin) {
    const { metric, key, model } = asked;
    const verdict = records(data.verdicts, key).find((row) => row.metric === metric.id);
    document.getElementById("finding").replaceChildren(
      element("b", {}, `${metric.name} ${asked.about} (${data.models[model].name}):`),
      ` the widest difference between two groups in ${metric.meaning}. ${bin ? movedSentence(asked, bin) : verdictSentence(verdict)}`,
    );
  }

  // One model's measures, for everyone and for each group. `shared` is the chosen model's key,
  // under which the run files the net benefit of training alone too.
  function decisions(key, shared, bin) {
    if (bin) return { everyone: data.scores[key] && rates.together(data.scores[key], bin, data.floor), groups: atThreshold(key, bin) };
    const column = key === shared ? "net_benefit" : "net_benefit_alone";
    const benefits = records(data.decisions.groups, shared);
    const [everyone] = records(data.decisions.everyone, key);
    return {
      everyone: everyone && { ...everyone, net_benefit: records(data.decisions.everyone, shared)[0]?.[column] },
      groups: records(data.groups, key).map((each) => ({ ...each, net_benefit: benefits.find((row) => row.group === each.group)?.[column] })),
    };
  }

  function showDecisions({ sides, key, about }, bin) {
    const place = document.getElementById("decisions");
    const names = data.decisions ? records(data.groups, key).map((each) => each.group) : [];
    place.hidden = !names.length;
    if (place.hidden) return;
    const [joined, alone] = sides.map(([, own]) => decisions(own, key, bin));
    const paired = alone.groups.length > 0;
    const line = (name, after, before) => [
      name,
      ...Object.entries(DECISIONS).map(([measure, [, times]]) => {
        const [was, is] = [before, after].map((each) => points(each?.[measure], times));
        return paired && (was !== "–" || is !== "–") ? `${was} → ${is}` : is;
      }),
      after?.rows?.toLocaleString("en") ?? "–",
    ];
    // The counts by risk lack any group that is withheld, and the people of no recorded group.
    const whole = !bin || joined.everyone.rows === records(data.decisions.everyone, key)[0]?.rows;
    const rows = [
      ...(joined.everyone ? [line(whole ? "Everyone" : "The groups shown", joined.everyone, alone.everyone)] : []),
      ...names.map((name) => line(name, ...[joined, alone].map((side) => side.groups.find((each) => each.group === name)))),
    ];
    const title = `Who is flagged, ${about}, ${bin ? `at a risk of ${controls.threshold.value}% or more` : "as audited"}`;
    place.querySelector(".caption b").textContent = title;
    place.querySelector(".paired").hidden = !paired;
    charts.replaceTable(place, title, ["Group", ...Object.values(DECISIONS).map(([heading]) => heading), "Rows tested"], rows);
  }

  function show(id, title, reading, chart) {
    const place = document.getElementById(id);
    place.hidden = !chart.rows.length;
    if (place.hidden) return;
    const figure = place.firstChild ?? place.appendChild(element("figure", {}, element("figcaption")));
    figure.firstChild.replaceChildren(element("b", {}, title), " ", element("span", {}, reading));
    charts.draw(figure, { title, ...chart });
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

  function showRates({ sides, metric, about }, bin) {
    const measured = sides.map(([model, key]) => [model, bin ? atThreshold(key, bin) : records(data.groups, key)]);
    const rows = metric.figures.flatMap((name) =>
      measured.flatMap(([model, groups]) =>
        groups.filter((each) => each[name] != null).map((each) => [data.figures[name], each.group, model, each.rows, hundred(each[name])]),
      ),
    );
    const groups = new Set(rows.map((row) => row[1])).size;
    const panels = [...new Set(rows.map((row) => row[0]))].map((name) => ({
      ...fitted(data.panels.rates, "Model", rows.map((row) => row[2]), 26 * groups),
      title: name,
      transform: [{ filter: { field: "Measure", oneOf: [name] } }],
    }));
    show("rates", `Each group ${about}`, "The gap is the distance between the two groups that are furthest apart.", { panels, columns: ["Measure", "Group", "Model", "Rows", "Value (%)"], rows });
  }

  function showEveryThreshold({ sides, metric, about }, bin, audited, isFixed) {
    const bins = Array.from({ length: isFixed ? 0 : data.bins - 1 }, (_, at) => at + 1);
    const gapAt = (key, at) => hundred(rates.gap(atThreshold(key, at), metric.figures));
    const all = sides.flatMap(([name, key]) => bins.map((at) => [name, (100 * at) / data.bins, gapAt(key, at), at === bin ? "yes" : ""]));
    const rows = all.filter((row) => row[2] != null);
    const panel = fitted(data.panels.cuts, "Model", rows.map((row) => row[0]));
    if (audited.label) panel.layer.unshift({ ...data.panels.audited, data: { values: [{ "Threshold (%)": 100 * audited.low, End: 100 * audited.high }] } });
    const reading = `With the same threshold at every party.${audited.label ? " Green marks the audit's own." : ""}${bin ? " The grey line is yours." : ""}`;
    const chart = { panels: [panel], columns: ["Model", "Threshold (%)", "Gap (points)", "_here"], rows: rows.length > 2 * sides.length ? rows : [] };
    show("cuts", `The gap at every threshold, ${about}`, reading, chart);
  }

  function showParties({ model, attribute, metric, by }) {
    const found = data.parties.slice(1).map((name, at) => ({ name, ...records(data.verdicts, `${model} ${at + 1} ${attribute}`).find((row) => row.metric === metric.id) }));
    const [value, ...ends] = data.paired ? ["benefit", "low", "high"] : ["joined", "joined_low", "joined_high"];
    const known = found.filter((row) => row[value] != null).sort((a, b) => (a[value] - b[value]) * (data.paired ? 1 : -1));
    const rows = known.map((row) => [row.name, ...(data.paired ? [row.finding] : []), ...[value, ...ends].map((name) => hundred(row[name]))]);
    const height = known.length > 60 ? 400 : known.length * (known.length > 20 ? 14 : 24);
    const panels = [fitted(data.panels.parties, "Finding", known.map((row) => row.finding), height)];
    const columns = ["Party", ...(data.paired ? ["Finding", "Benefit (points)"] : ["Gap (points)"]), "Low", "High"];
    const title = data.paired ? `What joining did to each party's gap ${by}` : `Each party's gap ${by}`;
    show("each-party", title, "At the audit's own threshold, with 95% intervals.", { panels, columns, rows: data.parties.length > 2 ? rows : [] });
  }

  let waiting = null;
  // Words and tables follow the controls at once. While the slider is dragged, the slower charts
  // are drawn only as often as the browser can show them.
  function update(isDragged = false) {
    const asked = question();
    const [audited, fixed] = [auditedThreshold(asked), whyFixed(asked)];
    const bin = slider.show(audited, fixed);
    showFinding(asked, bin);
    showDecisions(asked, bin);
    const draw = () => {
      source.parentNode.ariaBusy = false;
      showRates(asked, bin);
      showEveryThreshold(asked, bin, audited, Boolean(fixed));
      if (!isDragged) showParties(asked);
    };
    cancelAnimationFrame(waiting);
    source.parentNode.ariaBusy = true;
    if (isDragged) waiting = requestAnimationFrame(draw);
    else draw();
  }

  return { update, data, attribute: controls.attribute };
})();
