// The building blocks of the side panel. Each returns a falsy value if it has nothing to show, which `el` leaves out.

const muted = (...children) => el("span", { class: "muted" }, children);
const paragraph = (...children) => el("p", {}, children);
const pre = (text) => text && el("pre", {}, text);
const fold = (name, title, body) => body && el("details", { class: "more", "data-fold": name }, el("summary", {}, title), body);
const entries = (object) => Object.entries(object ?? {});
const gibibytes = (bytes) => (bytes == null ? muted("unknown") : `${(bytes / 2 ** 30).toFixed(2)} GiB`);
const nats = (value) => (typeof value === "number" ? value.toFixed(3) : (value ?? muted("none")));
const spelt = (value) => (value == null ? muted("unknown") : typeof value === "string" ? value : JSON.stringify(value));
const pairs = (object) => facts(entries(object).map(([key, value]) => [key, spelt(value)]));

function section(title, ...children) {
  return children.flat().some(Boolean) && el("section", {}, el("h3", {}, title), children);
}

function badge(status, tone, notes = []) {
  const symbol = el("span", { "aria-hidden": "true" }, data.symbols[status]);
  return el("span", { class: `badge ${tone}` }, symbol, ` ${data.words[status]}`, notes.map((note) => [" ", el("em", {}, note)]));
}

function facts(rows) {
  const given = rows.filter(([, value]) => value);
  return given.length && el("dl", {}, given.map(([key, value]) => [el("dt", {}, key), el("dd", {}, value)]));
}

function table(headings, rows) {
  const head = el("thead", {}, el("tr", {}, headings.map((text) => el("th", { scope: "col" }, text))));
  const body = rows.map(([name, ...rest]) => el("tr", {}, el("th", { scope: "row" }, name), rest.map((value) => el("td", {}, value))));
  return rows.length && el("table", { class: "facts" }, head, el("tbody", {}, body));
}

function copyButton(label, textNow) {
  const onclick = async ({ target }) => {
    const text = textNow();
    try {
      await navigator.clipboard.writeText(text);
      target.textContent = "Copied";
    } catch {
      window.prompt("Copy this:", text); // A page on plain HTTP has no clipboard.
    }
    setTimeout(() => (target.textContent = label), 1500);
  };
  return el("button", { type: "button", onclick }, label);
}
