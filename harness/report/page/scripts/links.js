// Finds the cell that a link means, also if the link is from another night.

// Returns the `cell`, which is undefined if no result fits, and the case's `others`. `guessed` is true if several fit.
function resolve(link) {
  const exact = cellsById.get(link);
  const results = cells.filter(({ name }) => (exact ? name === exact.name : link === name || link.startsWith(`${name}@`)));
  const fits = ({ name, place }) => link.slice(name.length).split("@").slice(1).every((said) => place.linkParts.includes(said));
  const fitting = exact ? [exact] : results.filter(fits);
  // A link that names no runner was made before the others joined, so it means the one that has been here longest.
  // Where that does not settle it, a failure is the likeliest to have been linked to.
  const failed = ({ node }) => node.classList.contains("bad");
  const [cell] = fitting.toSorted((one, other) => other.place.nightsSeen - one.place.nightsSeen || failed(other) - failed(one));
  return { cell, others: results.filter((result) => result !== cell), guessed: fitting.length > 1 };
}

// Returns the cells whose ids are most like the link. That helps after an axis was added or renamed.
function nearest(link) {
  const partsOf = (id) => id.split(/::|@|-(?=[\w.]+=)/);
  const wanted = new Set(partsOf(link));
  const scored = cells.map((cell) => ({ cell, score: partsOf(cell.id).filter((part) => wanted.has(part)).length }));
  const best = scored.reduce((most, { score }) => Math.max(most, score), wanted.size / 2);
  return scored.filter(({ score }) => score === best).slice(0, 5).map(({ cell }) => cell);
}

// Lists cells in the panel. It copies their elements, so that each status is shown with its marks.
function cellList(listed, caption, style = "") {
  const item = (cell) => {
    const copy = cell.node.cloneNode(true);
    copy.removeAttribute("id");
    copy.hidden = false;
    return el("li", {}, el("small", {}, caption(cell)), copy);
  };
  return listed.length && el("ul", { class: `others ${style}` }, listed.map(item));
}

const placeName = ({ place }) => place.suffix.slice(1).replaceAll("@", " · ") || "an unlabelled runner";

function noSuchCell(link, others) {
  const why = others.length
    ? "This report has the case, but not on the runner or the versions that the link names."
    : "It may have been renamed or not selected on this night, or the link may be cut short.";
  return [
    pre(link),
    paragraph(why),
    others.length ? section("Its results here", cellList(others, placeName)) : section("The most alike", cellList(nearest(link), ({ id }) => id, "long")),
  ];
}
