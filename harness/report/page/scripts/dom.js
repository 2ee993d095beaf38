// Small helpers for making and changing elements.

const byId = (id) => document.getElementById(id);
const figure = (number) => number.toLocaleString("en");

// Creates an element. Strings become text nodes, so an engine's output is never parsed as HTML.
// A child that is null, false or empty is left out.
function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

// Sets `hidden` only if it changes, because even setting the same value makes the browser recompute styles.
function hide(node, hidden) {
  if (node.hidden !== hidden) node.hidden = hidden;
}
