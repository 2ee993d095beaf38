// The present view, kept in step with the address and the browser's history. Controls only ever call `go`, and
// everything on the page is drawn from the view by a watcher, so a link, Back and a click all end the same way.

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

// `amend` continues the last step, as a further letter in the search box does. `undoes` may end it, as closing the
// panel does: if that leaves the view that the step began from, the step is taken back, or Back would do nothing.
function go(changes, { amend = false, undoes = false } = {}) {
  const next = { ...view, ...changes };
  if (!undoing) record(next, amend, undoes);
  show(next);
}

function record(next, amend, undoes) {
  const present = viewOf(location.hash);
  const sight = (one) => fragmentOf({ ...one, section: "" });
  if (fragmentOf(next) === fragmentOf(present)) return;
  if (undoes && history.state?.from === sight(next)) {
    undoing = true;
    history.back();
  } else if (amend) {
    history.replaceState(history.state, "", addressOf(next));
  } else {
    history.pushState({ from: sight(present) }, "", addressOf(next));
  }
}

// Shows what the address says. Returns whether the reader is new here: otherwise the browser restores the scrolling.
function followAddress() {
  if (undoing) {
    // Going back takes a moment, in which the reader may have gone on.
    undoing = false;
    record({ ...view, section: viewOf(location.hash).section }, false, false);
    return false;
  }
  const isNew = history.state === null;
  if (isNew) history.replaceState({}, "");
  show(viewOf(location.hash));
  return isNew;
}
