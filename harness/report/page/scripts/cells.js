// Reads the grids and their cells from the page, once, and matches each cell with its data from payload.py.

const data = JSON.parse(byId("data").textContent);
const matrices = byId("matrices");
const cells = [];

function readCell(node, column, matrix) {
  const at = cells.length;
  const terms = data.cellTerms[at];
  const place = data.places[data.cellPlaces[at]];
  const name = node.id.slice(0, node.id.length - place.suffix.length);
  const [, status] = data.terms[terms[0]];
  cells.push({ at, node, id: node.id, name, place, terms, status, matrix, column, shown: true, drawn: true });
  return cells[at];
}

function readRow(node, matrix) {
  const [, ...slots] = node.children;
  return { node, slots, cells: slots.flatMap((slot, column) => [...slot.children].map((link) => readCell(link, column, matrix))) };
}

const grids = [...matrices.querySelectorAll(".matrix")].map((matrix) => {
  const table = matrix.querySelector(".grid");
  const [head, body] = table.children;
  const first = cells.length;
  const blocks = [...body.children].map((node) => ({ node, rows: [...node.children].map((row) => readRow(row, matrix)) }));
  return { matrix, table, head, body, blocks, columns: [...head.querySelectorAll(".column")], cells: cells.slice(first) };
});
const cellsById = new Map(cells.map((cell) => [cell.id, cell]));

// Returns the result that the side panel shows for a cell. Results are stored in compressed chunks of many cells.
async function resultOf({ at }) {
  const bytes = Uint8Array.from(atob(data.evidence[Math.floor(at / data.chunk)]), (char) => char.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(stream).json())[at % data.chunk];
}
