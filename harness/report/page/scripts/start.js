// Starts the page. It shows the view that the address describes, and handles clicks on links within the page.

// Tab then goes on from the section, and a screen reader reads its heading.
function focusSection(section) {
  const heading = section.querySelector("h2");
  heading.tabIndex = -1;
  heading.focus({ preventScroll: true });
}

function enterSection(section) {
  focusSection(section);
  scrollSteadily(() => section.scrollIntoView());
}

function scrollToView() {
  const cell = view.cell && resolve(view.cell).cell;
  if (cell?.shown) {
    // The panel opens later, and returns the focus here when it closes.
    cell.node.focus({ preventScroll: true });
    scrollSteadily(() => cell.node.scrollIntoView({ block: "center" }));
  } else if (view.section) enterSection(byId(view.section));
  else if (isFiltered(view)) enterSection(matrices);
}

function goToSection(section) {
  // Near the end of the page, going to a section may not scroll at all. Add no history entry then.
  const { top } = byId(section).getBoundingClientRect();
  const roomBelow = document.documentElement.scrollHeight - innerHeight - scrollY;
  go({ section }, { amend: Math.abs(Math.min(top, roomBelow)) < 1 });
  enterSection(byId(section));
}

// A link changes only the part of the view that it names. So a link to a cell or a section keeps the filter.
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const linked = viewOf(link.hash);
  if (linked.cell) go({ cell: linked.cell, detail: [] }, { amend: dialog.open });
  else if (linked.section) goToSection(linked.section);
  else {
    setFilter(filterOf(linked));
    if (!form.contains(link)) focusSection(matrices);
  }
});

function onAddressChange() {
  if (followAddress() && !restorePlace()) scrollToView();
}

window.addEventListener("popstate", onAddressChange);
onAddressChange();
