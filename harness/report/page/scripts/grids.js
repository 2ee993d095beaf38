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

// Each change to an element costs time. So what lies inside a hidden row or block is left as it is until that is shown.
function drawRow(row, columns) {
  const shown = row.cells.some(isShown);
  hide(row.node, !shown);
  if (!shown) return;
  for (const cell of row.cells) hide(cell.node, !cell.shown);
  row.slots.forEach((slot, column) => hide(slot, !columns.has(column)));
}

function drawBlock({ node, rows }, columns) {
  const number = rows.filter((row) => row.cells.some(isShown)).length;
  hide(node, !number);
  if (!number) return;
  node.style.setProperty("--rows", number);
  for (const row of rows) drawRow(row, columns);
}

function drawGrid(grid) {
  // A comparison also keeps the columns in which it says that there is no such case.
  const columns = new Set(grid.comparedColumns);
  let changed = false;
  for (const cell of grid.cells) {
    if (cell.shown) columns.add(cell.column);
    changed ||= cell.shown !== cell.drawn;
    cell.drawn = cell.shown;
  }
  if (!changed && grid.columns.every((heading, column) => heading.hidden !== columns.has(column))) return;
  forgetLayout(grid.blocks.map(({ node }) => node).filter((node) => laidOut.has(node)));
  grid.columns.forEach((heading, column) => hide(heading, !columns.has(column)));
  for (const block of grid.blocks) drawBlock(block, columns);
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
