// Decides which cells the view's filter shows. The filter becomes a list of conditions. Each has a `name` to show to
// the reader, and a function `holds` that tests a cell. A term is something that a cell can match (see payload.py).

const termNumbers = new Map(data.terms.map(([kind, value], number) => [`${kind}:${value}`, number]));

function anyTerm(name, kind, values) {
  const wanted = new Set(values.map((value) => termNumbers.get(`${kind}:${value}`)));
  return { name, holds: (cell) => cell.terms.some((term) => wanted.has(term)) };
}

function inSupportCell(key) {
  const found = Object.hasOwn(data.support, key) && data.support[key];
  const wanted = new Set(found ? found.cells : []);
  return { name: found ? found.name : "the cell of a support table that the link names", holds: ({ at }) => wanted.has(at) };
}

// A cell must meet every condition. Several labels of one axis make one condition, which any of them meets.
function conditionsOf({ search, device, status, cause, support, axis }) {
  const byAxis = new Map();
  for (const label of axis) {
    const [name] = label.split("=");
    byAxis.set(name, [...(byAxis.get(name) ?? []), label]);
  }
  const searched = searchCondition(search);
  return [
    device && anyTerm(`device=${device}`, "axis", [`device=${device}`]),
    status && anyTerm(`the status “${data.words[status] ?? status}”`, "status", [status]),
    cause && anyTerm("the cause that the link names", "cause", [cause]),
    support && inSupportCell(support),
    ...[...byAxis.values()].map((labels) => anyTerm(labels.join(" or "), "axis", labels)),
    ...(searched?.operator === "and" ? searched.parts : [searched]),
  ].filter(Boolean);
}

// This only sets `shown` on each cell. The watchers in grids.js and totals.js run later, and update the page.
watch(filterOf, (view) => {
  const conditions = conditionsOf(view);
  for (const cell of cells) cell.shown = conditions.every(({ holds }) => holds(cell));
});
