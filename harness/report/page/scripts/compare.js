// Compares devices or runners: the grids then show only the cases whose results differ between the chosen sides.
// A side is one device on one setup, which is what a grid's column heading names, such as `cuda h100`.

const sidesByKey = new Map();

// `key` names the side in the address, in the way that a cell's link does: `cuda@h100`.
function sideOf({ dataset: { device, setup } }) {
  const name = setup ? `${device} · ${setup}` : device;
  const key = name.replaceAll(" · ", "@").replace(/\s+/g, "_");
  if (!sidesByKey.has(key)) sidesByKey.set(key, { key, name, device, places: new Set(), wasTried: false });
  return sidesByKey.get(key);
}

for (const grid of grids) {
  // A grid may have a second axis across its top. Its `labels` and `sides` have one item for each column.
  grid.labels = grid.columns.map(({ dataset }) => dataset.label);
  grid.sides = grid.columns.map(sideOf);
  for (const { column, place, status } of grid.cells) {
    grid.sides[column].places.add(place);
    grid.sides[column].wasTried ||= status !== "skipped";
  }
}
const sides = [...sidesByKey.values()];

// Returns the sides that a key means. A link from another night may have an older version, or only the device.
function sidesFor(key) {
  if (sidesByKey.has(key)) return [sidesByKey.get(key)];
  const [device, ...parts] = key.split("@");
  const distanceTo = (place) => parts.reduce((sum, part) => sum + distance(part, place), 0);
  const distances = sides.map((side) => (side.device === device ? Math.min(...[...side.places].map(distanceTo)) : Infinity));
  const least = Math.min(...distances);
  return sides.filter((_, at) => distances[at] === least && least < DISTANCES.otherRunner);
}

const chosenSides = ({ compare }) => [...new Set(compare.flatMap(sidesFor))];

// Returns the results of one case on each of the `wanted` sides. `column` is -1 if the grid has no column for it.
function resultsAcross(grid, row, label, wanted) {
  return wanted.map((side) => {
    const column = grid.sides.findIndex((one, at) => one === side && grid.labels[at] === label);
    return { side, column, cells: row.cells.filter((cell) => cell.column === column) };
  });
}

// Two results are the same if they have one status and, for a fallback, the same thing ran instead.
const outcomeOf = ({ cells }) => cells.map(({ at, status }) => `${status} ${data.ranInstead[at] ?? ""}`).sort().join();
const differ = (results) => new Set(results.map(outcomeOf)).size > 1;

// What is being compared: the `sides`, how many cases they have and how many are `differing`, and the matrices that
// are `leftOut`. It is null unless two or more sides are chosen.
let comparison = null;
// The notes in slots that show no cell, so that an empty slot never leaves the reader to guess.
const gaps = [];

function addGap(slot, text) {
  gaps.push(slot.appendChild(el("span", { class: "gap" }, text)));
}

function showDifference(grid, row, results) {
  const present = results.find(({ cells }) => cells.length);
  for (const { side, column, cells } of results) {
    for (const cell of cells) cell.shown = true;
    if (column < 0) addGap(row.slots[present.column], `no such case on ${side.name}`);
    else if (!cells.length) addGap(row.slots[column], "no such case");
    if (column >= 0) grid.comparedColumns.add(column);
  }
}

// A case that differs is shown on all sides if the other filters match it on any of them.
function compareRow(grid, row, labels, compared) {
  const cases = labels.map((label) => resultsAcross(grid, row, label, compared)).filter((results) => results.some(({ cells }) => cells.length));
  const differing = cases.filter(differ);
  const wanted = differing.filter((results) => results.some(({ cells }) => cells.some(isShown)));
  comparison.cases += cases.length;
  comparison.differing += differing.length;
  for (const cell of row.cells) cell.shown = false;
  for (const results of wanted) showDifference(grid, row, results);
  if (!wanted.length) return;
  for (const results of cases.filter((one) => !wanted.includes(one))) {
    const why = differing.includes(results) ? "filtered out" : `${results.length > 2 ? "all" : "both"} ${data.words[results[0].cells[0].status]}`;
    for (const { column } of results) if (column >= 0) addGap(row.slots[column], why);
  }
}

function compareGrid(grid) {
  const compared = comparison.sides.filter((side) => grid.sides.includes(side));
  const name = grid.matrix.querySelector("h3").textContent;
  // Every case of a matrix that only one side has would differ, and would bury the real differences.
  if (compared.length < 2) {
    if (compared.length) comparison.leftOut.push(name);
    for (const cell of grid.cells) cell.shown = false;
    return;
  }
  const absent = comparison.sides.filter((side) => !compared.includes(side));
  if (absent.length) comparison.absences.push(`${name} has no case on ${listOf(absent)}.`);
  const labels = [...new Set(grid.labels)];
  for (const { rows } of grid.blocks) for (const row of rows) compareRow(grid, row, labels, compared);
}

// This runs after the watcher in filter.js, and changes the `shown` that it has set.
watch(filterOf, (view) => {
  const chosen = chosenSides(view);
  for (const gap of gaps.splice(0)) gap.remove();
  for (const grid of grids) grid.comparedColumns = new Set();
  comparison = chosen.length > 1 ? { sides: chosen, cases: 0, differing: 0, leftOut: [], absences: [] } : null;
  if (comparison) grids.forEach(compareGrid);
});

const listOf = (some) => new Intl.ListFormat("en").format(some.map(({ name }) => name));

function comparisonSummary(view) {
  const unknown = view.compare.filter((key) => !sidesFor(key).length).map((key) => `This report has no results of ${key}.`);
  if (!comparison) return [...unknown, view.compare.length && "Choose two or more to see the cases that differ between them."];
  const { sides, cases, differing, leftOut, absences } = comparison;
  const counted = `${figure(differing)} of ${figure(cases)} ${cases === 1 ? "case" : "cases"} ${differing === 1 ? "differs" : "differ"} between ${listOf(sides)}.`;
  return [
    ...unknown,
    cases ? counted : `${listOf(sides)} have no matrix in common.`,
    ...absences,
    cases && leftOut.length && `Left out, because only one of them has it: ${leftOut.join(", ")}.`,
  ];
}

// A device that skipped every case has nothing to compare.
const sideBoxes = new Map(sides.filter(({ wasTried }) => wasTried).map((side) => [side, el("input", { type: "checkbox", value: side.key })]));
const compareControl = byId("compare");
compareControl.append(...[...sideBoxes].map(([{ name }, box]) => el("label", {}, box, name)));
compareControl.hidden = sideBoxes.size < 2;
compareControl.addEventListener("input", () => {
  setFilter({ compare: [...sideBoxes.values()].filter(({ checked }) => checked).map(({ value }) => value) });
});

watch(({ compare }) => compare, (view) => {
  const chosen = chosenSides(view);
  for (const [side, box] of sideBoxes) box.checked = chosen.includes(side);
  byId("compared").textContent = comparisonSummary(view).filter(Boolean).join(" ");
});

// For a cell's panel: the same case on every other side of its matrix.
function sameCaseElsewhere(cell) {
  const grid = grids.find(({ matrix }) => matrix === cell.matrix);
  const row = grid.blocks.flatMap(({ rows }) => rows).find(({ cells }) => cells.includes(cell));
  const items = resultsAcross(grid, row, grid.labels[cell.column], [...new Set(grid.sides)]).flatMap(({ side, cells }) => {
    if (!cells.length) return side.wasTried ? [listItem(side.name, el("span", { class: "gap" }, "no such case"))] : [];
    return cells.filter((other) => other !== cell).map((other) => listItem(side.name, copyOf(other)));
  });
  return items.length && el("ul", { class: "others" }, items);
}
