"""A script's own checks, on made-up outputs, and the copying of their source."""

import ast
import math
import random
from types import SimpleNamespace as Namespace

import pytest

from harness.child.protocol.requests import GREEDY
from harness.child.script import features, tokens, workers
from harness.run.reproducer import sources
from harness.run.reproducer.literals import Literals

ROW = {1: math.log(0.5), 2: math.log(0.3), 3: math.log(0.2)}
GAPS = {"max_gap": 0.6, "max_request_gap": 1.2}
PARTS = ["offline", "inputs", "verdict", "tokens", "features", "workers"]


def output(*completions, row=ROW, text="", ending="length", **sampling):
    logprobs = {token: Namespace(logprob=logprob) for token, logprob in row.items()}
    done = [
        Namespace(token_ids=each, logprobs=[logprobs] * len(each), text=text, finish_reason=ending)
        for each in completions
    ]
    asked = {**GREEDY, "logprobs": 3, "max_tokens": len(completions[0]), **sampling}
    return Namespace(prompt_token_ids=[7], prompt_logprobs=None, outputs=done, request=Namespace(sampling=asked))


def drawn(heat, **sampling):
    weights = [math.exp(logprob / heat) for logprob in ROW.values()]
    return [output(random.Random(0).choices(list(ROW), weights, k=512), top_k=3, **sampling)]


def seen(*path):
    return tokens.remembered({(0, 1): [(token, ROW) for token in path]})


FIELDS = {"a": [1, 2], "b": ["x"]}
CHECKS = {
    "a near-tie": (lambda each: tokens.check_tokens([output(each)], seen(3, 3), GAPS), [2, 3], [3, 3]),
    "gaps that add up": (lambda each: tokens.check_tokens([output(each)], seen(2, 2, 2), GAPS), [2, 2, 1], [2, 2, 2]),
    "logprobs": (
        lambda off: tokens.check_tokens([output([1], row=ROW | off)], seen(1), {"max_logprob_error": 1}),
        {3: -9},
        {2: -8, 3: -9},
    ),
    "mean": (
        lambda off: tokens.check_tokens([output([1], row=ROW | off)], seen(1), {"mean_logprob_error": 1}),
        {3: -4},
        {3: -5},
    ),
    "NaN": (lambda off: tokens.check_form([output([1], row=ROW | off)], 1, 9), {}, {2: math.nan}),
    "length": (
        lambda each: tokens.check_form([output([1], max_tokens=2, **each)], 1, 9),
        {"ending": "stop", "stop": "a"},
        {},
    ),
    "prompt": (lambda each: tokens.check_prompt(output([1]), each), [7], [8]),
    "greedy": (lambda each: tokens.check_greedy(output(each)), [1], [2]),
    "temperature": (lambda heat: features.check_temperature(drawn(heat, temperature=0.3), 0.3, 13.8), 0.3, 1),
    "draws": (lambda heat: features.check_draws(drawn(heat, temperature=0.3), 0.3, 0.12), 0.3, 1),
    "top_k": (lambda each: features.check_cuts([output(each, top_k=2)]), [2], [3]),
    "top_p": (lambda each: features.check_cuts([output(each, top_p=0.6)]), [2], [3]),
    "min_p": (lambda each: features.check_cuts([output(each, min_p=0.5, temperature=1)]), [2], [3]),
    "penalty": (lambda each: features.check_choice(output(each), [1, 1]), [1, 2, 1], [1, 1, 2]),
    "seed": (lambda each: features.check_seeds([output([1], seed=1), output(each, seed=1)]), [1], [2]),
    "n": (lambda each: features.check_seeds([output([1], each)]), [2], [1]),
    "stop": (lambda text: features.check_ending(output([1], text=text, ending="stop"), 1, "a"), " a", "ab"),
    "regex": (lambda text: features.check_pattern(output([1], text=text), "a+"), "aa", "aab"),
    "JSON": (
        lambda text: features.check_json(output([1], text=text, ending="stop"), FIELDS),
        '{"b": "x", "a":2}',
        '{"a":1',
    ),
    "vector": (lambda each: features.check_vector(each, [0, 10], 0.1), [0.9, 10], [math.nan, 10]),
    "drafts": (lambda each: features.check_acceptance(each, [5, 10], 0.5), [10, 20], [9, 20]),
    "value": (lambda each: workers.check_value("backend", "A", each), [["a"], ["A"]], [["A"], ["B"]]),
    "steps": (lambda way: workers.check_steps([[[3, 3, way], [1, 1, "full"]]], {(3, 3): "full"}), "full", "eager"),
    "sleep": (lambda each: workers.check_release([1, 1], each, 10), [6, 6], [6, 5]),
}


@pytest.mark.parametrize(("check", "right", "wrong"), CHECKS.values(), ids=CHECKS)
def test_each_check_tells_right_from_wrong(capsys, check, right, wrong):
    random.seed(1)
    check(right)
    assert "WRONG" not in capsys.readouterr().out
    check(wrong)
    assert "reproduce: WRONG" in capsys.readouterr().out


@pytest.mark.parametrize("driver", ["offline", "server", "data_parallel", "configuration"])
def test_all_parts_together_need_nothing_of_ours_and_define_no_name_twice(driver):
    modules = [driver, *PARTS[1:]]
    names = [name for module in modules for name in sources._load(f"{sources.PACKAGE}.{module}").statements]
    found = sources.needed_by("\n".join(name for name in names if name != "annotations"), modules)
    text = "\n".join([*sorted(found.imports), *found.constants, *found.functions])
    tree = ast.parse(text)
    defined = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    assert len(defined) == len(set(defined))
    assert "harness" not in text
    assert not any(node.level for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    exec(compile(text, "script", "exec"), {})


@pytest.mark.parametrize("value", ["'''\"\"\"\n\\", "\u202e\x1b{0}", {"a": [(1,), None, True, 0.5]}, [math.inf]])
def test_a_value_comes_back_as_it_was_from_one_line_of_plain_text(value):
    source = Literals(str).filled("{}", value)
    assert (eval(source), source.isprintable()) == (value, True)
