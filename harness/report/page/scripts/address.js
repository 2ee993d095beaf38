// Converts between a view (see view.js) and the fragment of the page's address:
//   #PLACE?search=…&device=…&axis=dtype=float16&open=…
// PLACE is the id of a cell or a section. The address's real query is not used, since a server may sign it or drop it.

const SECTIONS = new Set([...document.querySelectorAll("main > section")].map(({ id }) => id));
const NO_FILTER = { search: "", device: "", status: "", cause: "", support: "", axis: [], compare: [] };
// `open` names the expanded <details> elements of the page, and `detail` those of the side panel.
const PARAMETERS = { ...NO_FILTER, open: [], detail: [] };

const filterOf = (view) => Object.fromEntries(Object.keys(NO_FILTER).map((name) => [name, view[name]]));
const isFiltered = (view) => Object.values(filterOf(view)).some(({ length }) => length);

// Decodes percent escapes. Unlike decodeURIComponent, it does not throw on a malformed one.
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
