// Each grid is one Tab stop, and the arrow keys move between its cells. So is each table of Support and Speed.

const STEPS = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -1, ArrowDown: 1 };

const tableCells = (table) => [...table.querySelectorAll("a")].map((node) => ({ node, column: node.closest("td").cellIndex, shown: true }));
// A group has the `cells` of one grid, and the `stop`, which is the cell that Tab goes to.
const groups = [...grids.map((grid) => grid.cells), ...[...document.querySelectorAll(".support, .speeds")].map(tableCells)].map((cells) => ({ cells }));
const positions = new Map(groups.flatMap((group) => group.cells.map(({ node }, at) => [node, { group, at }])));
for (const node of positions.keys()) node.tabIndex = -1;

function makeTabStop(node) {
  if (!positions.has(node)) return;
  const { group, at } = positions.get(node);
  if (group.stop) group.stop.node.tabIndex = -1;
  group.stop = group.cells[at];
  node.tabIndex = 0;
}

watch(filterOf, () => {
  for (const { cells, stop } of groups) if (!stop?.shown) makeTabStop(cells.find(isShown)?.node);
});

function neighbour({ group: { cells }, at: from }, key) {
  const sideways = key === "ArrowLeft" || key === "ArrowRight";
  for (let at = from + STEPS[key]; cells[at]; at += STEPS[key]) {
    if (cells[at].shown && (sideways || cells[at].column === cells[from].column)) return cells[at];
  }
}

document.addEventListener("keydown", (event) => {
  const from = positions.get(event.target);
  const to = from && STEPS[event.key] && !event.altKey && !event.metaKey && neighbour(from, event.key);
  if (!to) return;
  event.preventDefault();
  to.node.focus({ preventScroll: true });
  to.node.scrollIntoView({ block: "nearest", inline: "nearest" });
  uncover(to.node);
});

// If the reader has scrolled away from a grid's stop, Tab enters the grid at the rows that are on the screen.
document.addEventListener("keydown", ({ key, target }) => {
  if (key !== "Tab" || positions.has(target)) return;
  const here = landmark();
  const stop = positions.get(here)?.group.stop.node.getBoundingClientRect();
  if (stop && (stop.bottom < 0 || stop.top > innerHeight)) makeTabStop(here);
});

// Scrolls a cell out from under the sticky filters and headings. The browser counts such a cell as visible.
function uncover(node) {
  if (!node.matches(".cell")) return;
  const covers = [form, node.closest(".grid").firstElementChild].map((cover) => cover.getBoundingClientRect().bottom);
  const covered = Math.max(...covers) - node.getBoundingClientRect().top;
  if (covered > 0) scrollBy(0, -covered - 4);
}

document.addEventListener("focusin", ({ target }) => {
  makeTabStop(target);
  if (positions.has(target) && target.matches(":focus-visible")) uncover(target);
});
