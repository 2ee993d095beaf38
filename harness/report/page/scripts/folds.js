// Records in the view which folds are open, so that a copied link opens them too. A fold is a <details> element.

const pageFolds = [...document.querySelectorAll("main details[data-fold]")];
const openAmong = (folds) => [...folds].filter(({ open }) => open).map(({ dataset }) => dataset.fold);

function drawFolds(folds, names) {
  for (const fold of folds) fold.open = names.includes(fold.dataset.fold);
}

watch(({ open }) => open, ({ open }) => drawFolds(pageFolds, open));

// The toggle event also fires after `drawFolds`. The view already matches then, and nothing is recorded.
function onToggle({ target }) {
  const section = target.closest("main > section");
  const name = section ? "open" : "detail";
  if (!target.isConnected || !target.dataset.fold || target.open === view[name].includes(target.dataset.fold)) return;
  const changes = section
    ? { open: openAmong(pageFolds), section: section.id }
    : { detail: openAmong(target.closest("dialog").querySelectorAll("details")) };
  go(changes, { amend: true });
}

document.addEventListener("toggle", onToggle, { capture: true });
