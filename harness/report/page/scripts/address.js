// A view as the fragment of an address, and back: #PLACE?search=…&device=…&axis=dtype=float16&open=…
// PLACE is a cell or a section. The query is left alone, since a server may sign it or drop it.

const SECTIONS = new Set([...document.querySelectorAll("main > section")].map(({ id }) => id));
const NO_FILTER = { search: "", device: "", status: "", cause: "", axis: [] };
// `open` names the open folds of the page, and `detail` those of the panel.
const PARAMETERS = { ...NO_FILTER, open: [], detail: [] };

const filterOf = (view) => Object.fromEntries(Object.keys(NO_FILTER).map((name) => [name, view[name]]));
const isFiltered = (view) => Object.values(filterOf(view)).some(({ length }) => length);

// Unlike decodeURIComponent, this takes any malformed escape in its stride.
const unescaped = (text) => new URLSearchParams(`text=${text.replace(/[+&]/g, encodeURIComponent)}`).get("text");

function viewOf(fragment) {
  const [, escaped, query] = fragment.match(/^#?([^?]*)\??(.*)$/s);
  const place = unescaped(escaped);
  const given = new URLSearchParams(query);
  const view = SECTIONS.has(place) ? { section: place, cell: "" } : { section: "", cell: place };
  for (const [name, empty] of Object.entries(PARAMETERS)) {
    view[name] = Array.isArray(empty) ? [...new Set(given.getAll(name))] : (given.get(name) ?? "");
  }
  return view;
}

function fragmentOf(view) {
  const readable = (escaped) => escaped.replace(/%(2F|3A|3D|40)/g, decodeURIComponent);
  const place = encodeURIComponent(view.cell || view.section).replaceAll("%2B", "+");
  const pairs = Object.keys(PARAMETERS).flatMap((name) => [view[name]].flat().filter(Boolean).map((value) => [name, value]));
  const query = new URLSearchParams(pairs).toString();
  return readable(place || query ? `#${place}${query && `?${query}`}` : "");
}

const addressOf = (view) => location.href.split("#")[0] + fragmentOf(view);
