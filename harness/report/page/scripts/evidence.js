// Builds the content of the side panel from one case's result. `evidenceOf`, at the end, lists the sections in order.

function settings({ requested = {}, effective = {}, fallbacks = [], unverified = [] }) {
  const rows = Object.keys({ ...requested, ...effective }).map((key) => {
    const changed = fallbacks.some((line) => line.startsWith(`${key}:`));
    const value = effective[key] == null ? muted("not read back") : spelt(effective[key]);
    return [key, requested[key] == null ? "" : spelt(requested[key]), changed || unverified.includes(key) ? el("mark", {}, value) : value];
  });
  return [table(["setting", "requested", "effective"], rows), fallbacks.map((line) => paragraph(muted("Fallback: "), line))];
}

function causeOf({ cause, reason, earlier_cause }) {
  if (!cause) return [reason && paragraph(reason)];
  return [
    paragraph(el("b", {}, cause.type), muted(` in the ${cause.phase} phase${cause.step ? `, at the step “${cause.step}”` : ""}`)),
    pre(cause.message),
    reason && !reason.includes(cause.message) && paragraph(reason),
    earlier_cause && paragraph(muted("In the baseline the cause was another: "), earlier_cause),
    fold("traceback", "Traceback", pre(cause.traceback)),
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
    rows.length > 6 ? fold("tokens", `${rows.length} wrong tokens`, details) : details,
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
    table([tokens ? "in nats" : "bound", "measured", "tolerance"], rows),
  ];
}

function dispatch(kinds) {
  const modes = ["full", "piecewise", "eager"];
  const rows = entries(kinds).map(([kind, counts]) => [kind.replaceAll("_", " "), ...modes.map((mode) => (counts?.[mode] ? spelt(counts[mode]) : muted("0")))]);
  return table(["steps", "full graph", "piecewise", "eager"], rows);
}

function attached({ facts: given, files }) {
  return [pairs(given), ...entries(files).map(([name, path]) => paragraph(el("a", { href: path }, name)))];
}

function pastNights({ history, failure_start: start }) {
  const nights = history.map((night, at) => night && el("li", {}, el("small", {}, data.nights[at]), badge(...night)));
  const since = start && paragraph(start.again ? `Failing with this cause since ${start.since}, and with another since ${start.again}.` : `Failing since ${start.since}.`);
  return [since, start?.environment && paragraph(start.environment), history.length && el("ol", { class: "nights" }, nights)];
}

function phaseTimes({ phases }) {
  const longest = Math.max(1e-9, ...Object.values(phases ?? {}));
  const bar = (seconds) => el("span", { class: "bar", style: `--share:${seconds / longest}` });
  return facts(entries(phases).map(([phase, seconds]) => [phase, [bar(seconds), `${Number(seconds).toFixed(1)} s`]]));
}

function speedOf({ decode = [], noise = {}, startup_phases, ...speed }) {
  const spread = (share) => (share == null ? "" : ` ± ${(100 * share).toFixed(1)}%`);
  const figure = (name, unit, scale = 1) => speed[name] && `${Number((scale * speed[name]).toPrecision(4))} ${unit}${spread(noise[name])}`;
  const phases = entries(startup_phases).map(([phase, seconds]) => `${phase} ${seconds} s`).join(", ");
  const rows = decode.map((each) => [`${each.batch_size}`, `${each.output_throughput}${spread(each.noise)}`, `${each.median_tpot_ms}`, each.ran_as ?? ""]);
  return [
    table(["batch", "tokens a second", "ms a token", "ran as"], rows),
    facts([
      ["prefill", figure("prefill_tokens_per_s", "tok/s")],
      ["first token", figure("first_token_s", "ms", 1000)],
      ["start-up", phases],
      ["peak memory", speed.peak_memory_bytes && gibibytes(speed.peak_memory_bytes)],
      ["calibration job", figure("calibration_s", "ms", 1000)],
      ["rounds", speed.rounds && `${speed.rounds}`],
      ["worse than the baseline, twice", speed.slower_twice?.join(", ")],
    ]),
  ];
}

function memoryUse({ memory = [], gate }) {
  const rows = memory.map((use) => [use.unit, gibibytes(use.before), gibibytes(use.after), gibibytes(use.total)]);
  return [table(["unit", "used before", "used after", "total"], rows), gate && paragraph(muted("Memory gate not applied: "), gate)];
}

function expectation({ status, reason, effective, fallbacks, error, basis }) {
  return facts([["status", data.words[status]], ["reason", reason], ["effective", effective && spelt(effective)], ["fallbacks", fallbacks?.join("; ")], ["error", error && spelt(error)], ["basis", basis]]);
}

function attempt({ status, cause, log }, at) {
  return paragraph(muted(`Attempt ${at + 1}: `), data.words[status], cause && ` (${cause.type}: ${cause.message})`, log && [" ", el("a", { href: log }, "Its log")]);
}

function provenance(result) {
  const machine = (id) => data.runners[id] ?? id;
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
    ...result.hidden_skips.map(([id, reason]) => [`skipped on ${machine(id)}`, reason ?? "no reason given"]),
  ]);
}

// `otherResults` lists the same case on other devices and runners.
function evidenceOf(result, otherResults) {
  const { status, judgement } = result;
  const { dispatch: steps, no_reproducer, ...evidence } = result.evidence ?? {};
  const labels = entries(result.axes).map(([axis, label]) => [el("span", {}, muted(`${axis}=`), label), " "]);
  const meaning = data.meanings[status][0].toUpperCase() + data.meanings[status].slice(1);
  return [
    el("p", { class: "case" }, labels, result.setup_name && el("span", {}, muted("on "), result.setup_name)),
    paragraph(`${meaning}.`, result.was && ` Before: ${data.words[result.was] ?? result.was}${result.compared_with && ` (${result.compared_with})`}.`),
    facts([...result.notes.map((note) => [note, data.notes[note]]), ["stubs", result.stubs?.join(", ")]]),
    fileLinks(result),
    section(result.cause ? "Cause" : "Reason", causeOf(result)),
    section("Not proven", result.unverified?.length && paragraph(result.unverified.join(", "))),
    section("The failing request", judgement?.wrong && wrongRequest(judgement.wrong)),
    section("The same case elsewhere", otherResults),
    section("History", pastNights(result)),
    section("Run it again", commands(result)),
    section("Requested and effective", ...settings(result)),
    section("Expected", result.expected && expectation(result.expected)),
    section("Judge", judgement && judged(judgement)),
    section("Steps not run in full", pairs(result.steps_not_run)),
    section("How each kind of step ran", dispatch(steps)),
    section("What vLLM did", pairs(evidence)),
    section("Attached", attached(result)),
    section("Speed", result.speed && speedOf(result.speed)),
    section("Phases", phaseTimes(result)),
    section("Device memory", memoryUse(result)),
    section("Other attempts", result.attempts?.map(attempt)),
    section("End of the log", pre(result.log_tail)),
    section("This run", provenance(result), fold("arguments", "Engine arguments", pairs(result.arguments)), fold("variables", "Variables", pairs(result.env))),
  ];
}
