// The explorer's threshold: a slider of risks, with the audit's own marked on it.
// A hidden field holds the reader's choice in percent, and is empty for the audit's own.
"use strict";
const slider = (() => {
  const box = document.querySelector(".threshold");
  if (!box) return null;
  const [range, chosen, said, mark, back, note] = ["[type=range]", "[name=threshold]", "output", ".mark", "button", "p"].map((each) => box.querySelector(each));
  const bins = Number(range.dataset.bins);
  const step = 100 / bins;
  let resting = 0; // where the handle was last put

  // The first bin of risks that is flagged, or 0 for the audit's own threshold.
  function bin() {
    const at = Number(chosen.value) / step;
    return Number.isInteger(at) && at > 0 && at < bins ? at : 0;
  }

  // `audited` has a sentence, and perhaps a label and the risks between which the thresholds lay.
  // `whyFixed` is a sentence if the threshold cannot move.
  function show(audited, whyFixed) {
    const { label, low, high } = audited;
    const isAudited = label && low === high && Math.abs(bin() - low * bins) < 1e-9;
    const moved = whyFixed || isAudited ? 0 : bin();
    chosen.value = moved ? moved * step : "";
    // The audit's threshold lies between the slider's steps.
    range.step = moved ? step : "any";
    range.value = resting = moved ? moved * step : label ? 50 * (low + high) : 50;
    range.disabled = Boolean(whyFixed);
    range.classList.toggle("unplaced", !moved && !label);
    range.parentNode.hidden = Boolean(whyFixed) && !label;
    said.value = range.ariaValueText = moved ? `a risk of ${chosen.value}%` : label ? `as audited, a risk of ${label}` : "as audited";
    back.ariaDisabled = !moved;
    back.hidden = Boolean(whyFixed);
    mark.hidden = !label;
    mark.firstChild.textContent = `Audited: ${label}`;
    mark.style.setProperty("--low", low);
    mark.style.setProperty("--high", high);
    note.textContent = `${audited.sentence} ${whyFixed}`.trim();
    return moved;
  }

  range.addEventListener("input", () => {
    const change = range.valueAsNumber - resting;
    // An arrow key moves by less than a step from the audit's threshold, and must still get away.
    const toStep = Math.abs(change) >= step ? Math.round : change > 0 ? Math.ceil : Math.floor;
    chosen.value = step * Math.min(Math.max(toStep(range.valueAsNumber / step), 1), bins - 1);
    chosen.dispatchEvent(new Event("input"));
  });
  // A browser sends no change event of its own if a script has put the handle where it was.
  for (const name of ["change", "pointerup", "keyup"]) range.addEventListener(name, () => chosen.dispatchEvent(new Event("change")));
  back.onclick = mark.firstChild.onclick = () => {
    chosen.value = "";
    chosen.dispatchEvent(new Event("input"));
    chosen.dispatchEvent(new CustomEvent("change", { detail: "new step" }));
  };

  return { show };
})();
