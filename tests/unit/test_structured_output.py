"""Which texts fit the forms that the `structured_output` workload asks for."""

import pytest
from harness.child.workloads.structured_output import FIELDS, REGEX
from harness.run.check import Check
from harness.run.judges.structured_output import StructuredOutput

from harness.judging.failure import RequirementNotMet
from harness.matrix.schema.settings import Settings
from tests.unit.builders import generated, trial
from tests.unit.fixed_model import answered, reference, unproved, wrong

VALID = {"json": '{"colour": "red", "count": 42, "ok": true}', "regex": "ZX-0189#ac", "choice": "Xi'an;"}


def constrained(form, text, ending="stop"):
    return answered("s", [4], text=text, ending=ending, structured_outputs={form: "its constraint"})


def judged(*calls):
    return StructuredOutput().judge(generated(*calls, logprobs=0), trial(reference=reference))


def test_valid_texts_beside_a_free_one_are_right():
    findings = judged(answered("s", [1], text="prose"), *(constrained(*each) for each in VALID.items()))
    assert (findings.wrong, findings.unjudged, findings.steps_not_run) == (None, None, {})


def test_json_may_have_its_keys_in_any_order_and_any_white_space():
    findings = judged(constrained("json", '\n{ "ok" :false,"count":7,\t"colour":"green"}  '))
    assert (findings.wrong, findings.steps_not_run) == (None, {})


@pytest.mark.parametrize(
    ("form", "text", "ending"),
    [
        ("json", '{"colour": "red", "count": 42}', "length"),
        ("json", '{"colour": "blue", "count": 42, "ok": true}', "stop"),
        ("json", '{"colour": " red", "count": 42, "ok": true}', "stop"),
        ("json", '{"colour": "red", "count": 4 2, "ok": true}', "stop"),
        ("json", VALID["json"] + " and so on", "length"),
        ("json", '{"colour": "red"', "stop"),
        ("json", "prose", "length"),
        ("json", VALID["regex"], "stop"),
        ("regex", "ZX-0189#acb", "stop"),
        ("regex", "ZX-0189#ac\n", "stop"),
        ("regex", "ZX-01", "length"),
        ("regex", "", "length"),
        ("regex", VALID["choice"], "stop"),
        ("choice", "Quito", "stop"),
        ("choice", "{", "length"),
        ("choice", VALID["regex"], "stop"),
    ],
)
def test_a_text_that_does_not_fit_is_wrong_even_after_one_that_did(form, text, ending):
    findings = judged(constrained(form, VALID[form]), constrained(form, text, ending))
    assert findings.wrong == wrong("s", f"{text!r} does not fit the {form} that was asked for")


@pytest.mark.parametrize("text", ["{\n\n\n", '{"count": 7, "col', '{"ok": tr'])
def test_json_that_ran_out_of_tokens_is_declared_unless_another_was_complete(text):
    findings = judged(constrained("json", text, "length"), constrained("regex", VALID["regex"]))
    assert findings.wrong is None
    assert findings.steps_not_run == {"json": "the model wrote white space until its tokens ran out"}
    assert judged(constrained("json", text, "length"), constrained("json", VALID["json"])).steps_not_run == {}


@pytest.mark.parametrize("text", VALID.values())
def test_a_model_that_complies_unasked_proves_nothing(text):
    assert judged(answered("s", [1], text=text)).unjudged == unproved(f"the model gives {text!r} unasked")


def test_a_free_request_that_was_constrained_is_wrong_and_no_mere_lack_of_proof():
    findings = judged(answered("s", [4], text=VALID["choice"]))
    said = "a token is 3 nats below the reference's best, and the limit is 0.05"
    assert (findings.wrong, findings.unjudged) == (wrong("s", said), None)


@pytest.mark.parametrize("nested", [False, True])
def test_it_does_not_run_beside_a_reasoning_parser(nested):
    parser, grammar = {"reasoning_parser": "qwen3"}, {"backend": "xgrammar"}
    plain = Settings(engine={"structured_outputs_config": grammar}, workload={"seed": 3})
    assert (StructuredOutput().is_called_for(plain), StructuredOutput().options(plain)) == (True, 3)
    engine = {"structured_outputs_config": grammar | parser} if nested else plain.engine | parser
    assert not StructuredOutput().is_called_for(Settings(engine=engine))
    why = "with a reasoning parser a grammar starts after the reasoning, which these requests never end"
    with pytest.raises(RequirementNotMet, match=f"^{why}$"):
        StructuredOutput().options(Settings(engine=engine))


@pytest.mark.parametrize(
    ("form", "function", "rule"),
    [
        ("json", "check_json", FIELDS),
        ("regex", "check_pattern", REGEX),
        ("choice", "check_pattern", r"Zanzibar!|Quito\?|Xi'an;"),
    ],
)
def test_a_script_holds_the_one_request_to_its_form(form, function, rule):
    check = judged(constrained(form, VALID[form]), constrained(form, "prose")).check
    assert check == Check(function + "(results[{}], {})", (1, rule), 1, divisible=False)
