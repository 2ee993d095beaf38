// A cell's evidence, in a dialog that the address's fragment opens.

const dialog = document.getElementById("evidence");
const positions = new Map(cells.map((cell, at) => [cell.id, at]));
let opened = null;

async function unpack(at) {
  const bytes = Uint8Array.from(atob(data.evidence[Math.floor(at / data.chunk)]), (char) => char.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(stream).json())[at % data.chunk];
}

const muted = (...children) => el("span", { class: "muted" }, children);
const paragraph = (...children) => el("p", {}, children);
const pre = (text) => text && el("pre", {}, text);
const fold = (title, body) => body && el("details", { class: "more" }, el("summary", {}, title), body);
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

function copyButton(label, text) {
  const onclick = async ({ target }) => {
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

function settings({ requested = {}, effective = {}, fallbacks = [], unverified = [] }) {
  const rows = Object.keys({ ...requested, ...effective }).map((key) => {
    const changed = fallbacks.some((line) => line.startsWith(`${key}:`));
    const value = effective[key] == null ? muted("not read back") : spelt(effective[key]);
    return [key, requested[key] == null ? "" : spelt(requested[key]), changed || unverified.includes(key) ? el("mark", {}, value) : value];
  });
  return [table(["setting", "requested", "effective"], rows), fallbacks.map((line) => paragraph(muted("Fallback: "), line))];
}

function causeOf({ cause, reason }) {
  if (!cause) return [reason && paragraph(reason)];
  return [
    paragraph(el("b", {}, cause.type), muted(` in the ${cause.phase} phase${cause.step ? `, at the step “${cause.step}”` : ""}`)),
    pre(cause.message),
    reason && !reason.includes(cause.message) && paragraph(reason),
    fold("Traceback", pre(cause.traceback)),
  ];
}

function wrongRequest({ step, prompt_tokens, prompt_end, tokens }) {
  const visible = (text) => JSON.stringify(text ?? "").slice(1, -1).replaceAll('\\"', '"');
  const differs = (token) => token.best != null && token.best !== token.text;
  const marked = tokens.map((token) =>
    token.wrong
      ? [el("del", { class: "bad" }, visible(token.text)), differs(token) && el("ins", { class: "good" }, visible(token.best))]
      : visible(token.text),
  );
  const rows = tokens.flatMap((token, at) =>
    token.wrong ? [[`${at + 1}`, el("code", {}, visible(token.text)), el("code", {}, visible(token.best)), nats(token.gap), nats(token.logprob_error)]] : [],
  );
  const details = table(["token", "engine", "reference", "gap", "logprob error"], rows);
  return [
    paragraph(`Step ${step}, after a prompt of ${prompt_tokens} tokens. `, muted("A wrong token is struck out, and the reference's best follows it.")),
    el("p", { class: "tokens" }, muted("…", visible(prompt_end)), marked),
    rows.length > 6 ? fold(`${rows.length} wrong tokens`, details) : details,
  ];
}

function judged({ reference, weaker, requests = 0, tokens = 0, measured = {}, tolerances = {}, wrong_steps = [] }) {
  const rows = Object.keys({ ...measured, ...tolerances }).map((key) => {
    const value = nats(measured[key]);
    return [key, measured[key] > tolerances[key] ? el("mark", {}, value) : value, nats(tolerances[key])];
  });
  return [
    paragraph(`${tokens ? `${tokens} tokens of ` : ""}${requests} requests, scored by ${reference}.`),
    weaker && paragraph(el("b", {}, "Judged less strictly: "), weaker),
    wrong_steps.length && paragraph(muted("Wrong in steps: "), wrong_steps.join(", ")),
    table([tokens ? "in nats" : "bound", "worst", "tolerance"], rows),
  ];
}

function dispatch(kinds) {
  const ways = ["full", "piecewise", "eager"];
  const rows = entries(kinds).map(([kind, counts]) => [kind.replaceAll("_", " "), ...ways.map((way) => (counts?.[way] ? spelt(counts[way]) : muted("0")))]);
  return table(["steps", "full graph", "piecewise", "eager"], rows);
}

function attached({ facts: given, files }) {
  return [pairs(given), ...entries(files).map(([name, path]) => paragraph(el("a", { href: `./${path}` }, name)))];
}

function pastNights({ history, since }) {
  const nights = history.map((night, at) => night && el("li", {}, el("small", {}, data.nights[at]), badge(...night)));
  return [since && paragraph(`Failing since ${since}.`), history.length && el("ol", { class: "nights" }, nights)];
}

function phaseTimes({ phases }) {
  const longest = Math.max(1e-9, ...Object.values(phases ?? {}));
  const bar = (seconds) => el("span", { class: "bar", style: `--share:${seconds / longest}` });
  return facts(entries(phases).map(([phase, seconds]) => [phase, [bar(seconds), `${Number(seconds).toFixed(1)} s`]]));
}

function memoryUse({ memory = [], gate }) {
  const rows = memory.map((use) => [use.unit, gibibytes(use.before), gibibytes(use.after), gibibytes(use.total)]);
  return [table(["unit", "used before", "used after", "total"], rows), gate && paragraph(muted("Memory gate not applied: "), gate)];
}

function expectation({ status, reason, effective, fallbacks, error, basis }) {
  return facts([["status", data.words[status]], ["reason", reason], ["effective", effective && spelt(effective)], ["fallbacks", fallbacks?.join("; ")], ["error", error && spelt(error)], ["basis", basis]]);
}

function attempt({ status, cause }, at) {
  return paragraph(muted(`Attempt ${at + 1}: `), data.words[status], cause && ` (${cause.type}: ${cause.message})`);
}

function provenance(result) {
  const machine = (id) => data.machines[id] ?? id;
  return facts([
    ["id", el("code", {}, result.id)],
    ["outcome", result.outcome],
    ["environment", machine(result.environment)],
    ["started", result.started],
    ["model", result.model],
    ["workloads", result.workloads?.join(", ")],
    ...entries(result.revisions).map(([model, revision]) => ["revision", `${model} @ ${revision}`]),
    ["shortcuts", result.shortcuts?.join(", ")],
    ["engine shared with", result.shared_with],
    ...result.folded.map(([id, reason]) => [`skipped on ${machine(id)}`, reason ?? "no reason given"]),
  ]);
}

function draw(result) {
  const { status, judgement } = result;
  const { dispatch: steps, ...evidence } = result.evidence ?? {};
  const close = el("button", { type: "button", autofocus: "", onclick: () => dialog.close() }, "Close");
  const title = el("h2", { id: "evidence-title" }, badge(status, result.tone, result.notes), result.matrix);
  const labels = entries(result.axes).map(([axis, label]) => [el("span", {}, muted(`${axis}=`), label), " "]);
  const meaning = data.meanings[status][0].toUpperCase() + data.meanings[status].slice(1);
  const body = el(
    "div",
    {},
    el("p", { class: "case" }, labels, result.lane && el("span", {}, muted("on "), result.lane)),
    paragraph(`${meaning}.`, result.was && ` In the baseline: ${data.words[result.was] ?? result.was}.`),
    facts([...result.notes.map((note) => [note, data.notes[note]]), ["stubs", result.stubs?.join(", ")]]),
    section(result.cause ? "Cause" : "Reason", causeOf(result)),
    section("The failing request", judgement?.wrong && wrongRequest(judgement.wrong)),
    section("Requested and effective", ...settings(result)),
    section("Run it again", result.rerun && el("div", { class: "command" }, pre(result.rerun), copyButton("Copy", result.rerun))),
    section("Expected", result.expected && expectation(result.expected)),
    section("History", pastNights(result)),
    section("Judge", judgement && judged(judgement)),
    section("Steps not run in full", pairs(result.steps_not_run)),
    section("How each kind of step ran", dispatch(steps)),
    section("What vLLM did", pairs(evidence)),
    section("Attached", attached(result)),
    section("Phases", phaseTimes(result)),
    section("Device memory", memoryUse(result)),
    section("Earlier attempts", result.attempts?.map(attempt)),
    section("End of the log", pre(result.log_tail), result.log && paragraph(el("a", { href: `./${result.log}` }, "The whole log"))),
    section("This run", provenance(result), fold("Engine arguments", pairs(result.arguments)), fold("Variables", pairs(result.env))),
  );
  dialog.replaceChildren(el("header", {}, title, copyButton("Copy link", location.href), close), body);
}

function linkedCell() {
  // Unlike decodeURIComponent, this takes any malformed escape in its stride.
  const id = new URLSearchParams(`id=${location.hash.slice(1).replaceAll("+", "%2B")}`).get("id");
  return positions.get(id);
}

async function follow() {
  const at = linkedCell();
  if (at === undefined) return dialog.close();
  const result = await unpack(at);
  if (at !== linkedCell()) return;
  draw(result);
  opened = cells[at];
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

// Opening a case from a list above should not scroll the reader down to its cell.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a.case, a.cell");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.hash);
  follow();
});
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
dialog.addEventListener("close", () => {
  if (cells[linkedCell()] === opened && !dialog.open) history.replaceState(null, "", location.href.split("#")[0]);
  if (document.activeElement === document.body) opened.focus();
});
window.addEventListener("hashchange", follow);
follow();
