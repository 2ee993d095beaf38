# The mutants that `make mutate` cannot kill, since each behaves as the original does: function, changed text, reason.
diagnosis.ending._failure:
  killed = [each for each in symptoms if isinstance(each, Exited) and each.returncode <= 0]: &never_zero
    An exit with code 0 is no incident.
  killed = [each for each in symptoms if isinstance(each, Exited) and each.returncode < 1]: *never_zero
diagnosis.ending._is_unrelated_end:
  return later.returncode <= 0: *never_zero
  return later.returncode < 1: *never_zero
kinds.contract_checks._shown:
  text = json.dumps(value, ensure_ascii=None): None is as false as False.
judging.samples._token_flaws:
  "if token not in row or len(row) < (logprobs or 1):": A row that has the token is not empty.
workloads.sampling.penalties.adjusted_gaps:
  scale = max(given.get("repetition_penalty", 1), 1 / given.get("repetition_penalty", 2)):
    Without a penalty the first is 1, and the larger.
workloads.sampling.penalties._adjusted_logits:
  logit = logit / repetition if logit >= 0 else logit * repetition: Zero stays zero either way.
workloads.sampling.seeds._are_all_equal:
  return all(each == sequences[1] for each in sequences):
    The workload has at least two sequences of each request, and any serves to compare.
workloads.structured_output.judge._normalised:
  return "XX XX".join(JSON_TOKEN.findall(text)): Both sides of each comparison get the same separator.
readback.comparison.compare:
  'if asked["backend"] != AUTO and not same("flash_attn", ran.get("backend")):': The comparison ignores letter case.
readback.dispatch._graph_mode:
  "for steps, highest, promised in zip((decodes, prefills), ran, dispatch_modes_of(recorded.graphs), strict=None):": &pairs
    All three are pairs.
  "for steps, highest, promised in zip((decodes, prefills), ran, dispatch_modes_of(recorded.graphs), strict=False):": *pairs
  "for steps, highest, promised in zip((decodes, prefills), ran, dispatch_modes_of(recorded.graphs), ):": *pairs
readback.effective._compilation_name:
  return None if (number is None) and False else dict(enumerate(COMPILATION_MODES)).get(number):
    The lookup gives None for None too. The test is there for the type checker.
readback.evidence.of_steps:
  '"dispatch": cast(None, dispatch.counts),': A cast does nothing at run time.
