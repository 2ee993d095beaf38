# The mutants that `make mutate` cannot kill, since each behaves as the original does: function, changed text, reason.
diagnosis.ending._failure:
  killed = [each for each in symptoms if isinstance(each, Exited) and each.returncode <= 0]: &never_zero
    An exit with code 0 is no incident.
  killed = [each for each in symptoms if isinstance(each, Exited) and each.returncode < 1]: *never_zero
diagnosis.ending._is_unrelated_end:
  return later.returncode <= 0: *never_zero
  return later.returncode < 1: *never_zero
judges.choices.shortfalls:
  scale = max(settings.get("repetition_penalty", 1), 1 / settings.get("repetition_penalty", 2)):
    Without a penalty the first is 1, and the larger.
judges.choices._adjusted:
  logit = logit / repetition if logit >= 0 else logit * repetition: Zero stays zero either way.
judges.contract._shown:
  text = json.dumps(value, ensure_ascii=None): None is as false as False.
judges.samples.samples:
  "for request, output in zip(call.requests, call.outputs, strict=None):": &compared The lengths were just compared.
  "for request, output in zip(call.requests, call.outputs, strict=False):": *compared
  "for request, output in zip(call.requests, call.outputs, ):": *compared
judges.samples._flaws:
  "for token, row in zip(sample.tokens, sample.logprobs, strict=None):": &none None is as false as False.
  "for token, row in zip(sample.tokens, sample.logprobs, ):": &default False is the default.
  "if token not in row or len(row) < (logprobs or 1):": A row that has the token is not empty.
judges.sampling.Sampling.judge:
  return functools.reduce(operator.or_, found, ): The evidence of the draws is always among them.
judges.sampling._distributions:
  drawn = [each for sample, score in pairs for each in zip(sample.tokens, score.positions, strict=None)]: &weighed
    Weighing the tokens has already compared the lengths.
  drawn = [each for sample, score in pairs for each in zip(sample.tokens, score.positions, strict=False)]: *weighed
  drawn = [each for sample, score in pairs for each in zip(sample.tokens, score.positions, )]: *weighed
judges.sampling._rounding:
  for token, row, position in zip(sample.tokens, sample.logprobs, score.positions, strict=None): *none
  for token, row, position in zip(sample.tokens, sample.logprobs, score.positions, ): *default
judges.sampling._adjustments:
  shortfalls, unadjusted = zip(*choices.shortfalls(sample, score), strict=None): &two Each is a pair.
  shortfalls, unadjusted = zip(*choices.shortfalls(sample, score), strict=False): *two
  shortfalls, unadjusted = zip(*choices.shortfalls(sample, score), ): *two
judges.sampling._all_alike:
  return all(run == runs[1] for run in runs): The workload has at least two runs of each, and any serves to compare.
judges.structured_output._rules:
  'if any(_is_valid(sample.text, each) for each in ("json", "regex", "XXchoiceXX")):': &other_form
    Any form but the first two is taken for a choice.
  'if any(_is_valid(sample.text, each) for each in ("json", "regex", "CHOICE")):': *other_form
judges.structured_output._spelt:
  return "XX XX".join(_JSON_TOKEN.findall(text)): Both sides of each comparison get the same separator.
readback.comparison.compare:
  'if asked["backend"] != AUTO and not same("flash_attn", ran.get("backend")):': The comparison ignores letter case.
readback.dispatch._graph_mode:
  "for steps, highest, promised in zip((decodes, prefills), ran, dispatch_modes_of(trace.graphs), strict=None):": &pairs
    All three are pairs.
  "for steps, highest, promised in zip((decodes, prefills), ran, dispatch_modes_of(trace.graphs), strict=False):": *pairs
  "for steps, highest, promised in zip((decodes, prefills), ran, dispatch_modes_of(trace.graphs), ):": *pairs
readback.effective._compilation_name:
  return None if (number is None) and False else dict(enumerate(COMPILATION_MODES)).get(number):
    The lookup gives None for None too. The test is there for the type checker.
readback.evidence.of_steps:
  '"dispatch": cast(None, dispatch.counts),': A cast does nothing at run time.
