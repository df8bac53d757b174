// One party's influence on another's gap, for the two that the reader picks.
"use strict";
const pairs = (() => {
  const place = document.getElementById("pairs");
  if (!place) return null;
  const { parties, influence } = explorer.data.pairs;
  const { from, to } = place.querySelector("form").elements;
  const size = (value) => Math.abs(value).toLocaleString("en", { maximumSignificantDigits: 2 });
  const signed = (value) => `${value < 0 ? "−" : value > 0 ? "+" : ""}${size(value)}`;

  function sentence(source, target, [mean, least, most]) {
    const [updates, gap] = [`The updates from ${parties[source]}`, source === target ? "its own gap" : `the gap at ${parties[target]}`];
    if (mean == null) return `The influence of ${parties[source]} on ${gap} could not be measured, most often because a group there has too few rows.`;
    if (!mean) return `${updates} made no measurable difference to ${gap}.`;
    const doubt = least < 0 && most > 0 ? " The seeds disagree on the direction, so this may be chance." : "";
    return `${updates} ${mean < 0 ? "widened" : "narrowed"} ${gap} by ${size(mean)} points in an average round.${doubt}`;
  }

  function update() {
    const attribute = explorer.attribute.selectedIndex;
    const between = (source, target) => influence[attribute][source * parties.length + target] ?? [];
    const [source, target] = [from.selectedIndex, to.selectedIndex];
    const rows = [[source, target], [target, source]].slice(0, source === target ? 1 : 2).map(([one, other]) => {
      const [mean, least, most] = between(one, other);
      return [parties[one], parties[other], mean == null ? "–" : signed(mean), least === most ? "–" : `${signed(least)} to ${signed(most)}`];
    });
    place.querySelector(".by-attribute").textContent = explorer.data.attributes[attribute].name;
    place.querySelector("[aria-live]").textContent = sentence(source, target, between(source, target));
    const headings = ["Updates from", "Felt by", "Influence (points a round)", "Range over seeds"];
    charts.replaceTable(place, place.querySelector(".caption b").textContent, headings, rows, 2);
  }

  place.querySelector("button").onclick = () => {
    [from.selectedIndex, to.selectedIndex] = [to.selectedIndex, from.selectedIndex];
    for (const name of ["input", "change"]) from.dispatchEvent(new Event(name));
  };

  return { update };
})();
