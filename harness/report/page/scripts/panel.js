// Opens the side panel when the view names a cell, and removes the cell from the view when the panel is closed.

const dialog = byId("evidence");
let openedCell = null;

const closePanel = () => go({ cell: "", detail: [] }, { undoes: true });

function fillPanel(title, body, link) {
  const close = el("button", { type: "button", autofocus: "", onclick: closePanel }, "Close");
  const header = el("header", {}, el("h2", { id: "evidence-title" }, title), link && copyButton("Copy link", link), close);
  dialog.replaceChildren(header, el("div", {}, body));
  drawFolds(dialog.querySelectorAll("details"), view.detail);
  if (!dialog.open) dialog.showModal();
  close.focus();
  dialog.scrollTop = 0;
}

async function openPanel(link) {
  const resolved = resolve(link);
  const { cell, others } = resolved;
  const result = cell && (await resultOf(cell));
  if (link !== view.cell) return;
  openedCell = cell;
  if (!cell) return fillPanel("No cell matches this link", noSuchCell(link, others));
  const title = [badge(result.status, result.tone, result.notes), result.matrix];
  const notice = linkNotice(resolved);
  const body = [notice && [notice, cellList(others, placeName)], evidenceOf(result, sameCaseElsewhere(cell))];
  fillPanel(title, body, () => addressOf({ ...view, cell: cell.id }));
}

function shutPanel() {
  if (!dialog.hasChildNodes()) return;
  dialog.close();
  dialog.replaceChildren();
  // If the address opened the panel, the browser has no element to return the focus to. Give it to the cell.
  if (document.activeElement === document.body) openedCell?.node.focus({ preventScroll: true });
}

watch(({ cell }) => cell, ({ cell }) => (cell ? openPanel(cell) : shutPanel()));
watch(({ detail }) => detail, ({ detail }) => drawFolds(dialog.querySelectorAll("details"), detail));

// `cancel` comes from Escape or a phone's back gesture. Some browsers send only `close` until the page has been touched.
dialog.addEventListener("cancel", (event) => {
  event.preventDefault();
  closePanel();
});
dialog.addEventListener("close", () => !dialog.open && dialog.hasChildNodes() && closePanel());

// Only a click that both starts and ends beside the panel closes it. Selecting text often ends there.
const isBeside = ({ target, clientX }) => target === dialog && clientX < dialog.getBoundingClientRect().left;
let pressedBeside = false;
dialog.addEventListener("mousedown", (event) => (pressedBeside = isBeside(event)));
dialog.addEventListener("click", (event) => pressedBeside && isBeside(event) && closePanel());

// If the first click of a double click opens or closes the panel, the second would hit something else. Ignore it.
let cellAtFirstPress = "";
function dropStrayClick(event) {
  if (event.type === "mousedown" && event.detail === 1) cellAtFirstPress = view.cell;
  if (event.detail < 2 || cellAtFirstPress === view.cell) return;
  event.preventDefault();
  event.stopPropagation();
}
for (const type of ["mousedown", "click"]) document.addEventListener(type, dropStrayClick, { capture: true });
