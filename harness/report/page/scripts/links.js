// Finds the cell that a link means, also if the link is from another night.

// How far a result is from one part of a link, where the part is not among its `linkParts`. Each kind of distance
// outweighs all of the kind before it, so a link keeps to its runner before it keeps to a version.
const DISTANCES = { earlier: 1, otherVersion: 100, otherRunner: 10_000 };

// Returns the distance between a part of a link, such as `h100` or `vllm_0.35.0`, and the place where a result ran.
function distance(part, { linkParts, earlierParts, alikeRunners }) {
  if (linkParts.includes(part)) return 0;
  if (alikeRunners.includes(part)) return DISTANCES.otherRunner;
  if (earlierParts.includes(part)) return DISTANCES.earlier;
  const packageName = part.match(/^.+?_(?=\d+\.)/)?.[0];
  const version = packageName && linkParts.find((own) => own.startsWith(packageName));
  if (!version) return Infinity;
  // The version that starts in the same way for longest is the nearest: a nightly build is most like the next one.
  const shared = [...part, null].findIndex((character, at) => character !== version[at]);
  return DISTANCES.otherVersion + 1 / shared;
}

// Returns the `cell`, which is undefined if no result fits, and the case's `others`. `guessed` is true if several fit
// equally well. `moved` has the parts of the link that are no longer true of the cell.
function resolve(link) {
  const exact = cellsById.get(link);
  const results = cells.filter(({ name }) => (exact ? name === exact.name : link === name || link.startsWith(`${name}@`)));
  const parts = exact || !results.length ? [] : link.slice(results[0].name.length).split("@").slice(1);
  const distances = results.map(({ place }) => parts.reduce((sum, part) => sum + distance(part, place), 0));
  const least = Math.min(...distances);
  const fitting = exact ? [exact] : results.filter((_, at) => distances[at] === least && least < Infinity);
  // A link that names no runner was made before the others joined, so it means the one that has been here longest.
  // Where that does not settle it, a failure is the likeliest to have been linked to.
  const failed = ({ node }) => node.classList.contains("bad");
  const [cell] = fitting.toSorted((one, other) => other.place.nightsSeen - one.place.nightsSeen || failed(other) - failed(one));
  const moved = parts.filter((part) => !cell?.place.linkParts.includes(part));
  return { cell, others: results.filter((result) => result !== cell), guessed: fitting.length > 1, moved };
}

// Says why the panel shows this cell, if the link did not name it exactly.
function linkNotice({ cell, guessed, moved }) {
  const why = moved.length ? `The link names ${moved.join(" and ")}, where this report has no such result.` : guessed && "The link fits several results.";
  return why && el("p", { class: "notice fallback" }, `${why} This is the one on ${placeName(cell)}.`);
}

// Returns the cells whose ids are most like the link. That helps after an axis was added or renamed.
function nearest(link) {
  const partsOf = (id) => id.split(/::|@|-(?=[\w.]+=)/);
  const wanted = new Set(partsOf(link));
  const scored = cells.map((cell) => ({ cell, score: partsOf(cell.id).filter((part) => wanted.has(part)).length }));
  const best = scored.reduce((most, { score }) => Math.max(most, score), wanted.size / 2);
  return scored.filter(({ score }) => score === best).slice(0, 5).map(({ cell }) => cell);
}

// The panel shows copies of cells' elements, so that each status comes with its marks.
function copyOf(cell) {
  const copy = cell.node.cloneNode(true);
  for (const name of ["id", "tabindex"]) copy.removeAttribute(name);
  copy.hidden = false;
  return copy;
}

const listItem = (caption, content) => el("li", {}, el("small", {}, caption), content);

function cellList(listed, caption, style = "") {
  return listed.length && el("ul", { class: `others ${style}` }, listed.map((cell) => listItem(caption(cell), copyOf(cell))));
}

const placeName = ({ place }) => place.suffix.slice(1).replaceAll("@", " · ") || "an unlabelled runner";

function noSuchCell(link, others) {
  const why = others.length
    ? "This report has the case, but not on the runner or the hardware that the link names."
    : "It may have been renamed or not selected on this night, or the link may be cut short.";
  return [
    pre(link),
    paragraph(why),
    others.length ? section("Its results here", cellList(others, placeName)) : section("The most alike", cellList(nearest(link), ({ id }) => id, "long")),
  ];
}
