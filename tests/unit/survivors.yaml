# The mutants that `make mutate` cannot kill, since each behaves as the original does: function, changed text, reason.
diagnosis.ending._failure:
  killed = [each for each in witnesses if isinstance(each, Exited) and each.returncode <= 0]: &never_zero
    An exit with code 0 is no incident.
  killed = [each for each in witnesses if isinstance(each, Exited) and each.returncode < 1]: *never_zero
diagnosis.ending._outlived:
  return later.returncode <= 0: *never_zero
  return later.returncode < 1: *never_zero
judges.contract._shown:
  text = json.dumps(value, ensure_ascii=None): None is as false as False.
judges.samples.samples:
  "for request, output in zip(call.requests, call.outputs, strict=None):": &compared The lengths were just compared.
  "for request, output in zip(call.requests, call.outputs, strict=False):": *compared
  "for request, output in zip(call.requests, call.outputs, ):": *compared
judges.samples._flaws:
  "for token, row in zip(sample.tokens, sample.logprobs, strict=None):": None is as false as False.
  "for token, row in zip(sample.tokens, sample.logprobs, ):": False is the default.
  "if token not in row or len(row) < (generated.logprobs or 1):": A row that has the token is not empty.
readback.comparison.compare:
  'if asked["backend"] != AUTO and not same("flash_attn", ran.get("backend")):': The comparison ignores letter case.
readback.dispatch._mode:
  "for steps, way, promised in zip((decodes, prefills), ran, ways_of(trace.graphs), strict=None):": &pairs
    All three are pairs.
  "for steps, way, promised in zip((decodes, prefills), ran, ways_of(trace.graphs), strict=False):": *pairs
  "for steps, way, promised in zip((decodes, prefills), ran, ways_of(trace.graphs), ):": *pairs
readback.effective._compilation_name:
  return None if (number is None) and False else dict(enumerate(COMPILATION_MODES)).get(number):
    The lookup gives None for None too. The test is there for the type checker.
readback.evidence.of_steps:
  '"dispatch": cast(None, dispatch.counts),': A cast does nothing at run time.
