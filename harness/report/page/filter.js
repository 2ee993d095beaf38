// The filters. Each cell has the numbers of its terms, so a filter is tried once for each distinct term.

const form = document.getElementById("filters");
const chosen = document.getElementById("chosen");
const termNumbers = new Map(data.terms.map((term, number) => [term, number]));
const termTexts = data.terms.map((term) => term.slice(term.indexOf(":") + 1).toLowerCase());
const cellIds = cells.map((cell) => cell.id.toLowerCase());
const blocks = [...document.querySelectorAll(".block")];

function hide(node, hidden) {
  if (node.hidden !== hidden) node.hidden = hidden;
}

// Labels of one axis are alternatives. Everything else must hold together.
function conditions() {
  const wanted = new Map();
  for (const { value } of chosen.children) {
    const axis = value.split("=")[0];
    wanted.set(axis, [...(wanted.get(axis) ?? []), value]);
  }
  const menus = [form.elements.device.value, form.elements.status.value].filter(Boolean).map((term) => [term]);
  const exact = [...wanted.values(), ...menus].map((terms) => {
    const numbers = terms.map((term) => termNumbers.get(term));
    return (at) => data.cells[at].some((number) => numbers.includes(number));
  });
  const words = form.elements.text.value.toLowerCase().split(/\s+/).filter(Boolean).map((word) => {
    const found = termTexts.map((text) => text.includes(word));
    return (at) => cellIds[at].includes(word) || data.cells[at].some((number) => found[number]);
  });
  return [...exact, ...words];
}

function hideWhatIsEmpty(block) {
  const { tHead, tBodies } = block.firstElementChild;
  const used = new Set();
  const rows = [...tBodies[0].rows].filter((row) => {
    const shown = row.querySelectorAll(".cell:not([hidden])");
    for (const cell of shown) used.add(cell.parentElement.cellIndex);
    hide(row, !shown.length);
    return shown.length;
  });
  for (const { cellIndex } of tHead.querySelectorAll(".column")) {
    for (const row of [tHead.rows[0], ...rows]) hide(row.cells[cellIndex], !used.has(cellIndex));
  }
  hide(block, !rows.length);
}

function filter() {
  const all = conditions();
  cells.forEach((cell, at) => hide(cell, !all.every((holds) => holds(at))));
  blocks.forEach(hideWhatIsEmpty);
  for (const matrix of document.querySelectorAll(".matrix")) hide(matrix, !matrix.querySelector(".block:not([hidden])"));
  const shown = cells.filter((cell) => !cell.hidden).length;
  form.elements.shown.value = `${shown.toLocaleString("en")} of ${cells.length.toLocaleString("en")} shown`;
}

function choose(term) {
  const name = term.slice("axis:".length);
  const onclick = ({ target }) => {
    target.remove();
    form.elements.axis.focus();
    filter();
  };
  if ([...chosen.children].some(({ value }) => value === term)) return;
  chosen.append(el("button", { type: "button", value: term, "aria-label": `Remove ${name}`, onclick }, `${name} ×`));
}

form.addEventListener("input", ({ target }) => {
  if (target.name === "axis" && target.value) {
    choose(target.value);
    target.value = "";
  }
  filter();
});
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("reset", () => {
  chosen.replaceChildren();
  setTimeout(filter); // The fields still have their old values during this event.
});
form.hidden = !cells.length;
filter();
