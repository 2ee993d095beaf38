"""Which texts fit the forms that the `structured_output` workload asks for."""

import pytest

from harness.matrix.schema.settings import Settings
from harness.workloads.structured_output import StructuredOutput
from tests.unit.builders import transcript, trial
from tests.unit.fixed_model import answered, reference, wrong

VALID = {"json": '{"colour": "red", "count": 42, "ok": true}', "regex": "ZX-0189#ac", "choice": "Xi'an;"}


def constrained(form, text, ending="stop"):
    return answered("s", [4], text=text, ending=ending, structured_outputs={form: "its constraint"})


def judged(*batches):
    return StructuredOutput().judge(transcript(*batches), trial(reference=reference, logprobs=0))


def test_valid_texts_beside_a_free_one_are_right():
    findings = judged(answered("s", [1], text="prose"), *(constrained(*each) for each in VALID.items()))
    assert (findings.wrong, findings.no_proof, findings.steps_not_run) == (None, None, {})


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
    assert judged(answered("s", [1], text=text)).no_proof == f"the model gives {text!r} unasked"


def test_a_free_request_that_was_constrained_is_wrong_and_no_mere_lack_of_proof():
    findings = judged(answered("s", [4], text=VALID["choice"]))
    said = "a token is 3 nats below the reference's best, and the limit is 0.05"
    assert (findings.wrong.message, findings.no_proof) == (f"s: {said}", None)


@pytest.mark.parametrize("nested", [False, True])
def test_it_does_not_run_beside_a_reasoning_parser(nested):
    parser, grammar = {"reasoning_parser": "qwen3"}, {"backend": "xgrammar"}
    plain = Settings(engine={"structured_outputs_config": grammar}, workload={"seed": 3})
    assert (StructuredOutput().is_called_for(plain), StructuredOutput().options(plain)) == (True, 3)
    engine = {"structured_outputs_config": grammar | parser} if nested else plain.engine | parser
    assert StructuredOutput().skip_reason(plain) is None
    why = "with a reasoning parser a grammar starts after the reasoning, which these requests never end"
    assert StructuredOutput().skip_reason(Settings(engine=engine)) == why
