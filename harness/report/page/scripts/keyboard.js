// The arrow keys move between the cells of a grid.

const STEPS = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -1, ArrowDown: 1 };

function neighbour(from, key) {
  const sideways = key === "ArrowLeft" || key === "ArrowRight";
  for (let at = from.at + STEPS[key]; cells[at]?.matrix === from.matrix; at += STEPS[key]) {
    if (cells[at].shown && (sideways || cells[at].column === from.column)) return cells[at];
  }
}

matrices.addEventListener("keydown", (event) => {
  const from = cellsById.get(event.target.id);
  const to = from && STEPS[event.key] && !event.altKey && !event.metaKey && neighbour(from, event.key);
  if (!to) return;
  event.preventDefault();
  to.node.focus({ preventScroll: true });
  to.node.scrollIntoView({ block: "nearest", inline: "nearest" });
  uncover(to.node);
});

// Scrolls a cell out from under the sticky filters and headings. The browser counts such a cell as visible.
function uncover(node) {
  const covered = node.closest(".grid").firstElementChild.getBoundingClientRect().bottom - node.getBoundingClientRect().top;
  if (covered > 0) scrollBy(0, -covered - 4);
}

matrices.addEventListener("focusin", ({ target }) => target.matches(".cell:focus-visible") && uncover(target));
