// Hides the cells that the filter rejects, and the rows and columns that this leaves empty.

const isShown = (cell) => cell.shown;

// In a large report, the browser lays out only the blocks of rows that are near the screen.
const laidOut = new Set();
const noteLayout = ({ target, skipped }) => (skipped ? laidOut.delete(target) : laidOut.add(target));
matrices.addEventListener("contentvisibilityautostatechange", noteLayout, { capture: true });

// Under a narrow filter, dozens of blocks with one row each may fit on the screen. When the filter is cleared, the
// browser would lay out all of their rows. Hiding the blocks for one style computation makes it decide again which of
// them are near the screen.
function forgetLayout(blocks) {
  for (const block of blocks) block.hidden = true;
  for (const block of blocks) getComputedStyle(block).display;
}

function drawRow(row, columns) {
  const shown = row.cells.some(isShown);
  hide(row.node, !shown);
  if (shown) row.slots.forEach((slot, column) => hide(slot, !columns.has(column)));
  return shown;
}

function drawGrid(grid) {
  const changed = grid.cells.filter((cell) => cell.node.hidden === cell.shown);
  if (!changed.length) return;
  forgetLayout(grid.blocks.map(({ node }) => node).filter((node) => laidOut.has(node)));
  const columns = new Set(grid.cells.filter(isShown).map(({ column }) => column));
  for (const cell of changed) cell.node.hidden = !cell.shown;
  grid.columns.forEach((heading, column) => hide(heading, !columns.has(column)));
  for (const { node, rows } of grid.blocks) {
    const number = rows.filter((row) => drawRow(row, columns)).length;
    node.style.setProperty("--rows", number);
    hide(node, !number);
  }
  grid.table.style.setProperty("--columns", columns.size);
  hide(grid.matrix, !columns.size);
}

watch(filterOf, (view) => {
  grids.forEach(drawGrid);
  matrices.classList.toggle("filtered", isFiltered(view));
});

for (const { head, body } of grids) {
  // The headings and the rows scroll sideways together. The scroll event of the one that follows must not be passed
  // back to the other, or it would interrupt a smooth scroll.
  let shared = 0;
  const lead = (leader, follower) => () => {
    if (leader.scrollLeft === shared) return;
    follower.scrollLeft = leader.scrollLeft;
    shared = follower.scrollLeft;
  };
  head.addEventListener("scroll", lead(head, body));
  body.addEventListener("scroll", lead(body, head));
}
