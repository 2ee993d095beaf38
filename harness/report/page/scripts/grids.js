// Shows the cells that the filter leaves, with only the rows and columns that have any.

const isShown = (cell) => cell.shown;

// In a large report, the browser lays out only the blocks of rows that are near the screen.
const laidOut = new Set();
const noteLayout = ({ target, skipped }) => (skipped ? laidOut.delete(target) : laidOut.add(target));
matrices.addEventListener("contentvisibilityautostatechange", noteLayout, { capture: true });

// Dozens of blocks may be on the screen with a row each, and all would be laid out as they fill up. Hidden for as long
// as it takes to compute their style, they are weighed afresh.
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
  // The follower's own scroll event must not be passed back, or it would stop a smooth scroll short.
  let shared = 0;
  const lead = (leader, follower) => () => {
    if (leader.scrollLeft === shared) return;
    follower.scrollLeft = leader.scrollLeft;
    shared = follower.scrollLeft;
  };
  head.addEventListener("scroll", lead(head, body));
  body.addEventListener("scroll", lead(body, head));
}
