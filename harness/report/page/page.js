// Shared by the scripts that follow, the theme switch, and the arrow keys.

const data = JSON.parse(document.getElementById("data").textContent);
const cells = [...document.querySelectorAll(".cell")];

// Text only ever enters the page through here, as text nodes. A child that is null, false or empty is left out.
function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const theme = document.getElementById("theme");
theme.hidden = false;
theme.addEventListener("click", () => {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
});

const STEPS = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -1, ArrowDown: 1 };
document.addEventListener("keydown", (event) => {
  const from = event.target.closest(".cell");
  const step = STEPS[event.key];
  if (!from || !step || event.altKey || event.metaKey) return;
  const sideways = event.key === "ArrowLeft" || event.key === "ArrowRight";
  const matrix = from.closest(".matrix");
  for (let at = cells.indexOf(from) + step; cells[at] && matrix.contains(cells[at]); at += step) {
    if (!cells[at].hidden && (sideways || cells[at].parentElement.cellIndex === from.parentElement.cellIndex)) {
      event.preventDefault();
      cells[at].focus();
      return;
    }
  }
});
