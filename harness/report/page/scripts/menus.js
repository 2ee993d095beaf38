// Connects the search box and the filter menus to the view. Input changes the view, and the view sets the controls.

const form = byId("filters");
const searchBox = form.querySelector("[name=search]");
const selects = [...form.querySelectorAll("select")];
const axisMenu = byId("axes");
const axisButton = byId("axes-button");
const axisBoxes = [...axisMenu.querySelectorAll("input")];
// The address after the last keystroke. While it is unchanged, more typing replaces the same history entry.
let typed = null;

function setFilter(changes, how) {
  go({ ...changes, section: "" }, how);
  // The remaining cells may now be above or below the screen, so scroll to them.
  const { top } = matrices.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) matrices.scrollIntoView();
}

form.addEventListener("input", ({ target }) => {
  if (target === searchBox) {
    setFilter({ search: target.value }, { amend: typed === location.href, undoes: true });
    typed = location.href;
  } else if (target.name === "axis") {
    const others = view.axis.filter((label) => label !== target.value);
    setFilter({ axis: target.checked ? [...others, target.value] : others });
  } else {
    setFilter({ [target.name]: target.value });
  }
});
searchBox.addEventListener("change", () => (typed = null));
form.addEventListener("submit", (event) => event.preventDefault());

function chip(name, changes) {
  const onclick = () => {
    setFilter(changes);
    (axisButton.hidden ? searchBox : axisButton).focus();
  };
  return el("button", { type: "button", "aria-label": `Remove ${name}`, onclick }, `${name} ×`);
}

function causeName(key) {
  const link = document.querySelector(`#failures a[href="#?cause=${CSS.escape(key)}"]`);
  return `cause: ${link?.closest("li").querySelector(".why").textContent ?? key}`;
}

function drawSelect(select, value) {
  // A link from another night may have a value that this report lacks. Add it, so that the menu shows the filter.
  if (![...select.options].some((option) => option.value === value)) select.append(el("option", { value }, value));
  select.value = value;
}

watch(filterOf, (view) => {
  if (searchBox.value !== view.search) searchBox.value = view.search;
  for (const select of selects) drawSelect(select, view[select.name]);
  for (const box of axisBoxes) box.checked = view.axis.includes(box.value);
  const chips = view.axis.map((label) => chip(label, { axis: view.axis.filter((other) => other !== label) }));
  if (view.cause) chips.push(chip(causeName(view.cause), { cause: "" }));
  if (view.support) chips.push(chip(inSupportCell(view.support).name, { support: "" }));
  if (comparison) chips.push(chip(`differences between ${listOf(comparison.sides)}`, { compare: [] }));
  byId("chosen").replaceChildren(...chips);
});

function placeAxisMenu() {
  const { bottom, right } = axisButton.getBoundingClientRect();
  const width = document.documentElement.clientWidth;
  axisMenu.style.setProperty("--top", `${bottom + 4}px`);
  axisMenu.style.setProperty("--right", `min(${width - right}px, 100vw - 27rem)`);
}

axisMenu.addEventListener("beforetoggle", ({ newState }) => {
  if (newState !== "open") return;
  if (axisButton.getBoundingClientRect().top > innerHeight / 2) matrices.scrollIntoView();
  placeAxisMenu();
});
axisMenu.addEventListener("focusout", ({ relatedTarget }) => {
  if (relatedTarget && relatedTarget !== axisButton && !axisMenu.contains(relatedTarget)) axisMenu.hidePopover();
});
for (const type of ["scroll", "resize"]) {
  window.addEventListener(type, () => axisMenu.matches(":popover-open") && placeAxisMenu());
}

// The grids' headings stay just under the filters, which grow with each row of chips.
new ResizeObserver(() => {
  // Setting this on the whole section would make the browser recompute the style of every cell.
  const height = `${Math.floor(form.getBoundingClientRect().height)}px`;
  for (const { head } of grids) head.style.setProperty("--bar", height);
}).observe(form);

form.hidden = !cells.length;
