// Small helpers for making and changing elements.

const byId = (id) => document.getElementById(id);
const figure = (number) => number.toLocaleString("en");

// Text only ever enters the page as text nodes. A child that is null, false or empty is left out.
function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

// Setting an attribute to the value that it has still costs the browser work.
function hide(node, hidden) {
  if (node.hidden !== hidden) node.hidden = hidden;
}
