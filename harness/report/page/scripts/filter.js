// Turns the view's filter into conditions, each with a `name` for the reader and a test of whether it `holds`.

const termNumbers = new Map(data.terms.map(([kind, value], number) => [`${kind}:${value}`, number]));

function anyTerm(name, kind, values) {
  const wanted = new Set(values.map((value) => termNumbers.get(`${kind}:${value}`)));
  return { name, holds: (cell) => cell.terms.some((term) => wanted.has(term)) };
}

// Labels of one axis are alternatives. Everything else must hold together.
function conditionsOf({ search, device, status, cause, axis }) {
  const byAxis = new Map();
  for (const label of axis) {
    const [name] = label.split("=");
    byAxis.set(name, [...(byAxis.get(name) ?? []), label]);
  }
  return [
    device && anyTerm(`device=${device}`, "axis", [`device=${device}`]),
    status && anyTerm(`the status “${data.words[status] ?? status}”`, "status", [status]),
    cause && anyTerm("the cause that the link names", "cause", [cause]),
    ...[...byAxis.values()].map((labels) => anyTerm(labels.join(" or "), "axis", labels)),
    ...searchConditions(search),
  ].filter(Boolean);
}

// Marks each cell as shown or not, for the watchers that follow to draw.
watch(filterOf, (view) => {
  const conditions = conditionsOf(view);
  for (const cell of cells) cell.shown = conditions.every(({ holds }) => holds(cell));
});
