// Follows the page's own links and the address, and scrolls to what they name.

function scrollToView() {
  const cell = view.cell && resolve(view.cell).cell;
  if (cell?.shown) cell.node.scrollIntoView({ block: "center" });
  else if (view.section) byId(view.section).scrollIntoView();
  else if (isFiltered(view)) matrices.scrollIntoView();
}

function goToSection(section) {
  // The last sections may share the page's end. A step that moves nothing is not one for Back to take.
  const { top } = byId(section).getBoundingClientRect();
  const roomBelow = document.documentElement.scrollHeight - innerHeight - scrollY;
  go({ section }, { amend: Math.abs(Math.min(top, roomBelow)) < 1 });
  byId(section).scrollIntoView();
}

// A link to a cell or a section keeps the filter, and a link to a filter keeps the rest.
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const linked = viewOf(link.hash);
  if (linked.cell) go({ cell: linked.cell, detail: [] }, { amend: dialog.open });
  else if (linked.section) goToSection(linked.section);
  else setFilter(filterOf(linked));
});

function arrive() {
  if (followAddress()) scrollToView();
}

window.addEventListener("popstate", arrive);
arrive();
