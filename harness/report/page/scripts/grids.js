// Shows the cells that the filter leaves, with only the rows and columns that have any.

const isShown = (cell) => cell.shown;

// Fresh blocks start with no layout, so the browser lays out only the few on the screen, however much has changed.
function blocksOf(rows, size) {
  const blocks = new DocumentFragment();
  for (let at = 0; at < rows.length; at += size) {
    const nodes = rows.slice(at, at + size).map(({ node }) => node);
    blocks.append(el("div", { class: "block", style: `--rows:${nodes.length}` }, nodes));
  }
  return blocks;
}

function drawGrid(grid) {
  if (grid.cells.every((cell) => cell.node.hidden !== cell.shown)) return;
  const rows = grid.rows.filter((row) => row.cells.some(isShown));
  const used = new Set(grid.cells.filter(isShown).map(({ column }) => column));
  grid.body.replaceChildren();
  for (const cell of grid.cells) hide(cell.node, !cell.shown);
  for (const slots of [grid.columns, ...rows.map((row) => row.slots)]) {
    slots.forEach((slot, column) => hide(slot, !used.has(column)));
  }
  grid.body.append(blocksOf(rows, Number(grid.table.dataset.blockRows)));
  grid.table.style.setProperty("--columns", used.size);
  hide(grid.matrix, !rows.length);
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
