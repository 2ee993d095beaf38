// Holds the view, which is the page's whole state: the filter, the open cell or section, and the open folds.
// The view is kept in step with the address and the browser's history. Controls change it only by calling `go`, and
// watchers draw the page from it. So a link, the Back button and a click all give the same page.

let view = viewOf("");
let undoing = false;
const watchers = [];

// Calls `draw` at the start, and whenever the part of the view that `pick` gives has changed.
function watch(pick, draw) {
  let drawn;
  watchers.push(() => {
    const part = JSON.stringify(pick(view));
    if (part === drawn) return;
    drawn = part;
    draw(view);
  });
}

function show(next) {
  view = next;
  for (const watcher of watchers) watcher();
}

// Changes the view, and adds an entry to the browser's history.
// With `amend` it replaces the last entry instead, as each further letter in the search box does.
// With `undoes`, a change that restores the previous view goes back in the history, as closing the panel does.
// Otherwise the Back button would lead to a view that looks the same.
function go(changes, { amend = false, undoes = false } = {}) {
  const next = { ...view, ...changes };
  stopScrolling();
  if (!undoing) record(next, amend, undoes);
  show(next);
}

function record(next, amend, undoes) {
  const present = viewOf(location.hash);
  const withoutSection = (one) => fragmentOf({ ...one, section: "" });
  if (fragmentOf(next) === fragmentOf(present)) return;
  if (undoes && history.state?.from === withoutSection(next)) {
    undoing = true;
    history.back();
  } else if (amend) {
    history.replaceState(history.state, "", addressOf(next));
  } else {
    savePlace();
    history.pushState({ from: withoutSection(present) }, "", addressOf(next));
    savePlaceSoon();
  }
}

// Shows the view that the address describes. Returns true if the caller must scroll to it.
function followAddress() {
  const addressed = viewOf(location.hash);
  if (!undoing) {
    show(addressed);
    return true;
  }
  // history.back() is asynchronous, and the reader may have changed the view in the meantime.
  undoing = false;
  view = { ...view, section: addressed.section };
  if (fragmentOf(view) === fragmentOf(addressed)) restorePlace();
  else record(view, false, false);
  return false;
}
