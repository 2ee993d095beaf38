// The parts of the side panel that a reader acts on: links to a result's files, and commands to copy.

const SAVED_SCRIPT = "reproduce.py";
const shellWord = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`);

// The report's folder, if the page was opened from disk. It is null on a server: the reader must download the results.
const resultsFolder = location.protocol === "file:" ? unescaped(new URL(".", location.href).pathname) : null;

function command(caption, text) {
  const button = copyButton("Copy", () => text);
  button.setAttribute("aria-description", caption);
  return [el("p", { class: "caption" }, caption), el("div", { class: "command" }, pre(text), button)];
}

function fileLinks({ log, reproducer, evidence }) {
  const script = reproducer && el("a", { href: reproducer, download: SAVED_SCRIPT }, "Reproduce with vLLM alone");
  return [
    (log || script) && el("p", { class: "actions" }, script, log && el("a", { href: log }, "The whole log")),
    evidence?.no_reproducer && el("p", { class: "caption" }, `No script shows this with vLLM alone: ${evidence.no_reproducer}`),
  ];
}

// `subject` is the name that `shrink` and `recheck` take for the case. Only a failed case has one.
function commands({ rerun, subject, reproducer }) {
  // From the disk, a browser shows the script rather than saving it, so the command has the script's own path.
  const script = reproducer && (resultsFolder ? unescaped(new URL(reproducer, location.href).pathname) : SAVED_SCRIPT);
  const again = [script && command("With vLLM alone", `python ${shellWord(script)}`), rerun && command("In its matrix", rerun)];
  if (!subject) return again;
  const words = [resultsFolder ?? "results.json", subject].map(shellWord).join(" ");
  const results = el("a", { href: "./results.json", download: "" }, "results.json");
  return [
    ...again,
    command("Find the smallest case that still fails", `vllm-matrix shrink ${words} --out=shrunk`),
    command("See whether it still fails, with exit codes for git bisect run", `vllm-matrix recheck ${words}`),
    !resultsFolder && el("p", { class: "caption" }, "Download ", results, " for shrink and recheck."),
  ];
}
