// Keeps the reader's place on the page in each entry of the browser's history, for Back, Forward and Reload.
// The browser would keep a distance from the top. That is wrong in a large report, where rows off the screen have only
// an estimated height. It would also jump to the section that the address names, and take the focus there.

history.scrollRestoration = "manual";

const SAVE_AFTER_MS = 100;
const MOST_FRAMES = 30;
let saveTimer;
let nextFrame;

// Returns the cell, or else the line of text, that is a third of the way down the screen.
function landmark(parent = document.querySelector("main")) {
  if (parent.matches(".row")) return parent.querySelector(".cell:not([hidden])");
  const reaches = (node) => !node.matches("#filters, .head, [hidden]") && node.checkVisibility() && node.getBoundingClientRect().bottom > innerHeight / 3;
  const child = !parent.matches("h2, p, tr") && [...parent.children].find(reaches);
  return child ? landmark(child) : parent;
}

// The place is an `id`, the `path` of child numbers from that element to the landmark, and the landmark's `top`.
function savePlace() {
  clearTimeout(saveTimer);
  let node = landmark();
  const place = { top: node.getBoundingClientRect().top, left: node.closest(".rows")?.scrollLeft, path: [] };
  for (; node && !node.id; node = node.parentElement) place.path.unshift([...node.parentElement?.children ?? []].indexOf(node));
  history.replaceState({ ...history.state, place: node && scrollY ? { ...place, id: node.id } : { atTop: true } }, "");
}

// Returns false if the entry has no place, or if the report has been written again and no longer has it.
function restorePlace() {
  const { atTop, id, path, top, left } = history.state?.place ?? {};
  const node = id && path.reduce((parent, number) => parent?.children[number], byId(id));
  if (atTop) scrollSteadily(() => scrollTo(0, 0));
  if (!node?.checkVisibility()) return Boolean(atTop);
  node.closest(".rows")?.scrollTo({ left });
  scrollSteadily(() => scrollBy(0, node.getBoundingClientRect().top - top));
  return true;
}

// Rows get their real height only once they are near the screen. So `scroll` is repeated until the page stands still.
function scrollSteadily(scroll) {
  stopScrolling();
  let [frames, still] = [0, 0];
  const step = () => {
    const before = scrollY;
    scroll();
    still = Math.abs(scrollY - before) < 1 ? still + 1 : 0;
    if (still < 3 && ++frames < MOST_FRAMES) nextFrame = requestAnimationFrame(step);
  };
  step();
}

const stopScrolling = () => cancelAnimationFrame(nextFrame);
for (const type of ["wheel", "pointerdown", "keydown", "input"]) window.addEventListener(type, stopScrolling, { capture: true, passive: true });

// Browsers limit how often the history may be changed, so the place is saved only when scrolling pauses.
function savePlaceSoon() {
  clearTimeout(saveTimer);
  saveTimer = setTimeout(savePlace, SAVE_AFTER_MS);
}

window.addEventListener("scroll", savePlaceSoon, { capture: true, passive: true });
window.addEventListener("beforeunload", savePlace);
window.addEventListener("popstate", savePlaceSoon);
