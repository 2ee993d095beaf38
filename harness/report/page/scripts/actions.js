// What a reader can do next with a result: its files, and the commands that take it further.

const shellWord = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`);

// The folder of a page that was opened from the disk. From a server, the results must be downloaded first.
const resultsFolder = location.protocol === "file:" ? unescaped(new URL(".", location.href).pathname) : null;

function command(caption, text) {
  const button = copyButton("Copy", () => text);
  button.setAttribute("aria-description", caption);
  return [el("p", { class: "caption" }, caption), el("div", { class: "command" }, pre(text), button)];
}

function fileLinks({ log, reproducer }) {
  const script = reproducer && el("a", { href: reproducer, download: "reproduce.py" }, "Reproduce with vLLM alone");
  return (log || script) && el("p", { class: "actions" }, script, log && el("a", { href: log }, "The whole log"));
}

function commands({ matrix, id, rerun, failing }) {
  const subject = [resultsFolder ?? "results.json", `${matrix}::${id}`].map(shellWord).join(" ");
  const download = paragraph(muted("Download ", el("a", { href: "./results.json", download: "" }, "results.json"), " for the last two."));
  return [
    rerun && command("In its matrix", rerun),
    failing && command("Find the smallest case that still fails", `vllm-matrix shrink ${subject} --out=shrunk`),
    failing && command("See whether it still fails, as git bisect run wants", `vllm-matrix recheck ${subject}`),
    failing && !resultsFolder && download,
  ];
}
