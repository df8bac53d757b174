// Keeps the reader's choices in the address, as in #attribute=AGE&party=UK&section=explore.
// They follow the #, so that a server that hosts the page is never sent a party's name.
"use strict";
const address = (() => {
  const controls = [...document.querySelectorAll("[data-in-address]")];
  const usual = new Map(controls.map((each) => [each, each.options ? ([...each.options].find((option) => option.defaultSelected) ?? each.options[0]).value : ""]));

  // The address of what the controls say, opened at that section. Usual choices are left out.
  function of(section) {
    const chosen = controls.filter((each) => each.value !== usual.get(each)).map((each) => [each.name, each.value]);
    if (!chosen.length) return `#${section}`;
    return `#${new URLSearchParams([...chosen, ...(section ? [["section", section]] : [])])}`;
  }

  // Sets every control from the address. Gives the section, and what was asked for in vain.
  function read() {
    const asked = new URLSearchParams(location.hash.slice(1));
    for (const each of controls) {
      const value = asked.get(each.name) ?? usual.get(each);
      each.value = !each.options || [...each.options].some((option) => option.value === value) ? value : usual.get(each);
    }
    const section = asked.get("section") ?? location.hash.slice(1);
    // A function, since drawing may refuse a choice too, such as a threshold for a repair.
    const refused = () => controls.filter((each) => asked.has(each.name) && asked.get(each.name) !== each.value).map((each) => each.dataset.inAddress);
    return { section: section && document.getElementById(section) ? section : "", refused };
  }

  function write(section, asNewStep) {
    const hash = of(section);
    if (hash === (location.hash || "#")) return;
    try {
      history[asNewStep ? "pushState" : "replaceState"](null, "", hash);
    } catch {
      // A preview in a sandboxed frame has no address of its own. The page works without one.
    }
  }

  return { controls, of, read, write };
})();
