// Works out each group's measures at a threshold, from the run's counts of people by risk.
"use strict";
const rates = (() => {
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

  function cells(bin, without, within) {
    const [fp, tp] = [without, within].map((counts) => sum(counts.slice(bin)));
    return { fp, tp, tn: sum(without) - fp, fn: sum(within) - tp };
  }

  // `bins` are counts by risk, without the outcome and with it. If those are weighted, the same
  // two counts of people follow. A measure is null if it rests on fewer people than `fewest`.
  function measures(bins, bin, fewest) {
    const [counts, people] = [cells(bin, ...bins), cells(bin, ...bins.slice(-2))];
    const [weight, rows] = [counts, people].map((each) => sum(Object.values(each)));
    const shares = Object.entries(RATES).map(([name, rate]) => {
      const [hits, among] = rate(counts);
      return [name, among && rate(people)[1] >= fewest ? hits / among : null];
    });
    const odds = bin / (bins[0].length - bin);
    const flagged = people.tp + people.fp;
    const known = rows >= fewest && (!flagged || flagged >= fewest);
    return { rows, ...Object.fromEntries(shares), net_benefit: known ? (counts.tp - odds * counts.fp) / weight : null };
  }

  // With everyone flagged whose risk is in that bin or a higher one. `inGap` is false for a group
  // that is too small a share of the rows to count towards a gap.
  function byGroup(groups, bin, [fewest, leastShare]) {
    const found = groups.map(([group, ...bins]) => ({ group, ...measures(bins, bin, fewest) }));
    const everyone = sum(found.map((each) => each.rows));
    return found.map((each) => ({ ...each, inGap: each.rows > leastShare * everyone }));
  }

  function together(groups, bin, [fewest]) {
    const [, ...first] = groups[0];
    const summed = first.map((counts, kind) => counts.map((_, at) => sum(groups.map((each) => each[kind + 1][at]))));
    return measures(summed, bin, fewest);
  }

  // The widest difference between two groups in any of these measures, or null.
  function gap(groups, names) {
    const spreads = names.map((name) => {
      const known = groups.filter((each) => each.inGap && each[name] != null).map((each) => each[name]);
      return known.length < 2 ? NaN : Math.max(...known) - Math.min(...known);
    });
    const widest = Math.max(...spreads);
    return Number.isNaN(widest) ? null : widest;
  }

  return { byGroup, together, gap, has: (name) => Object.hasOwn(RATES, name) };
})();
