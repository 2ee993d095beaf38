"""Which values are secrets, and that none of them survives in a text."""

import base64
import json
import re
import reprlib
import shlex
from urllib.parse import quote

import pydantic
import pytest
import yaml
from hypothesis import assume, given
from hypothesis import strategies as st

from harness.masking.detection import is_secret, secrets_in, secrets_of_matrix
from harness.matrix import loader
from harness.matrix.schema.vllm_names import ENGINE_ARGUMENTS
from harness.matrix.yaml_file.source import MatrixError
from harness.report.terminal import escape_ci_commands
from harness.results.redact import Redactor
from tests.unit.builders import record
from tests.unit.seeded import seeded

PLACES = {
    "a variable": lambda secret: {"HF_TOKEN": secret},
    "a kebab key": lambda secret: {"x": {"api-key": secret}},
    "a camel key": lambda secret: {"x": [{"accessKey": secret}]},
    "a list": lambda secret: {"api_key": ["other-key", secret]},
    "a block": lambda secret: {"credentials": {"value": secret}},
    "a URL": lambda secret: {"x": f"https://me:{secret}@host:8080/path"},
    "a second URL": lambda secret: {"x": f"http://a:first@one,http://me:{secret}@two"},
    "a proxy with no scheme": lambda secret: {"http_proxy": f"me:{secret}@proxy.lan:3128"},
    "a query": lambda secret: {"x": f"https://host/file?a=1&token={quote(secret, safe='')}&b=2"},
    "JSON text": lambda secret: {"x": json.dumps({"store": {"password": secret}})},
    "a command's words": lambda secret: {"query": ["smi", "--password", secret]},
    "a header list": lambda secret: {"OTEL_EXPORTER_OTLP_HEADERS": f"a=1,authorization=Basic {secret},b=2"},
    "an encoded header list": lambda secret: {"X_HEADERS": f"Authorization=Basic%20{quote(secret, safe='')}"},
    "a header of any name": lambda secret: {"OTEL_EXPORTER_OTLP_HEADERS": f"x-honeycomb-team={secret}"},
    "a block of headers": lambda secret: {"extra_headers": {"X-Team": secret}},
    "another scheme": lambda secret: {"x": f"Authorization: Splunk {secret}"},
    "a scheme in a variable": lambda secret: {"AUTH": f"Token {secret}"},
    "Basic credentials": lambda secret: {"AUTH": "Basic " + base64.b64encode(f"me:{secret}".encode()).decode()},
    "a cookie": lambda secret: {"x": f"Cookie: theme=dark; sid={secret}"},
    "a header": lambda secret: {"x": f"Authorization: Bearer {secret}"},
}
ONLY_IF_LONG = {"a header of any name", "a block of headers", "a cookie"}
secrets = st.text("abcXYZ019@/:%+#?&=\\'\"é$", min_size=2, max_size=40).map(lambda middle: f"Qq{middle}Zz")


def spellings(secret):
    yield from (secret, repr(secret), repr(repr(secret)), json.dumps(secret), quote(secret, safe=""))
    yield from (shlex.quote(secret), yaml.safe_dump(secret, width=999), repr({"a": "'\"", "b": secret}))


@pytest.mark.parametrize("place", PLACES)
@seeded
@given(secret=secrets)
def test_a_secret_is_masked_wherever_it_was_given_and_however_it_is_spelt(place, secret):
    assume(len(secret) >= 8 or place not in ONLY_IF_LONG)
    source = PLACES[place](secret)
    redactor = Redactor(source)
    masked = [redactor.text(f"sent {spelling} twice") for spelling in spellings(secret)]
    masked.append(redactor.record(record("crashed", arguments=source, reason=str(source))).model_dump_json())
    assert not [text for text in masked if "Qq" in text or "Zz" in text]


@pytest.mark.parametrize(
    "command",
    [
        "curl -H 'X-Api-Key: made-up-1234' https://host",
        "curl -u me:made-up-1234 https://host",
        ["curl", "--user", "me:made-up-1234"],
        "--headers=authorization=Basic made-up-1234",
    ],
)
def test_a_secret_in_a_command_is_found_and_its_scheme_is_no_secret(command):
    assert Redactor({"query": command}).text("Basic made-up-1234") == "Basic ***"


def test_a_secret_that_was_cut_short_is_masked():
    secret = "Qq" + "0123456789abcdef" * 5 + "Zz"
    with pytest.raises(pydantic.ValidationError) as caught:
        pydantic.TypeAdapter(int).validate_python({"token": secret})
    for text in (str(caught.value), reprlib.repr(secret), f"{secret[:9]}…"):
        assert "Qq" in text
        assert not re.search("Qq|Zz|cdef", Redactor({"token": secret}).text(text))


def test_a_number_is_masked_as_a_value_and_in_text_but_not_within_another():
    redactor = Redactor({"password": 48151})
    masked = redactor.record(record("crashed", arguments={"password": 48151, "copy": [48151], "seed": 7}))
    assert masked.arguments == {"password": "***", "copy": ["***"], "seed": 7}
    assert redactor.text("pin=48151, 1481516 bytes") == "pin=***, 1481516 bytes"


def test_a_short_password_spoils_no_key_and_no_status():
    given = record("crashed", effective={"crashed_mode": 1}, env={"PASSWORD": "crashed"}, arguments={"log": "crashed"})
    masked = Redactor(given.env).record(given)
    assert (masked.status, masked.effective, masked.arguments) == ("crashed", {"crashed_mode": 1}, {"log": "***"})


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("GET https://u:p@ss@host/a?x=1&access_token=abc&y=2", "GET https://***@host/a?x=1&access_token=***&y=2"),
        ("Bearer abcdefghijklmnopqrstuvwx", "Bearer ***"),
        ("hf_" + "a" * 34, "***"),
        ("{'Authorization': 'Basic bWU6aHVudGVyMg=='}", "{'Authorization': 'Basic ***'}"),
        ("x-api-key: 0123456789abcdef", "x-api-key: ***"),
        ("eyJhbGciOiJub25lIn0.eyJzdWIiOiJtZSJ9.c2ln and glpat-" + "a1" * 10, "*** and ***"),
        (
            "authorization: insufficient for task-0123456789abcdefghij",
            "authorization: insufficient for task-0123456789abcdefghij",
        ),
        ("https://host/a?max_tokens=5 and me@host", "https://host/a?max_tokens=5 and me@host"),
    ],
)
def test_what_has_the_shape_of_a_secret_is_masked_though_nobody_gave_it(text, masked):
    assert Redactor().text(text) == masked


@pytest.mark.parametrize(
    "source",
    [
        {"eos_token_id": 128009, "pad_token": "<pad>", "max_num_batched_tokens": 16384, "VLLM_MAX_TOKEN": "4096"},
        {"long_prefill_token_threshold": "16K", "pass_config": {"backend": "inductor"}, "tokenizer": "acme/words"},
        {"X_HEADERS": "content-type=application/json,x-retries=3", "allowed_headers": ["*"]},
        {"RAY_AUTH_MODE": "token", "BUILDKITE_STEP_KEY": "matrix", "BUILDKITE_GROUP_KEY": "bfloat16"},
        {"PWD": "/home/me", "USE_TOKEN": "true", "KEYBOARD": "dvorak", "PATH": "/bin:/usr/bin"},
        {
            "image": "registry/vllm:v1@sha256:abcdef",
            "remote": "git@host:acme/repo",
            "text": "The secret: there is none",
        },
    ],
)
def test_near_misses_are_no_secrets(source):
    assert list(secrets_in(source)) == []


def test_no_argument_of_vllm_loses_its_numbers_and_no_shipped_matrix_has_a_secret():
    assert {name for name in ENGINE_ARGUMENTS if is_secret(name, 4096)} == {"hf_token"}
    for path in loader.find([loader.shipped()]):
        assert list(secrets_of_matrix(yaml.safe_load(path.read_bytes()))) == []


def load(tmp_path, text):
    (tmp_path / "m.yaml").write_text(text)
    return loader.load(tmp_path / "m.yaml")


def test_an_axis_of_secrets_is_numbered_and_rules_name_a_value_either_way(tmp_path):
    matrix = load(
        tmp_path,
        "axes: {device: cpu, hf_token: [abc123xyz, pw, true], model: 'https://me:p@ss/1@hub/m'}\n"
        "exclude: {hf_token: true}\n"
        "expect: [{when: {hf_token: abc123xyz}, status: crashed}, {when: {hf_token: hidden-2}, status: timeout},\n"
        "         {when: {model: 'https://hidden-1@hub/m'}, versions: {absent: ''}, status: leaked}]",
    )
    assert [(case.axes["hf_token"], case.as_written()["engine"], case.rule({}).status) for case in matrix.cases] == [
        ("hidden-1", {"hf_token": "abc123xyz"}, "crashed"),
        ("hidden-2", {"hf_token": "pw"}, "timeout"),
    ]
    case = matrix.cases[0]
    assert (case.axes["model"], case.as_written()["model"]) == ("https://hidden-1@hub/m", "https://me:p@ss/1@hub/m")


def test_a_variant_keeps_its_label_whatever_it_or_its_axis_is_called(tmp_path):
    text = "axes: {device: cpu, auth: {with_secret: {model: acme/model}}}\n"
    text += "expect: {when: {auth: with_secret}, status: crashed}"
    assert [case.id for case in load(tmp_path, text).cases] == ["auth=with_secret-device=cpu"]
    assert list(secrets_of_matrix(yaml.safe_load(text))) == []


@pytest.mark.parametrize(
    "text",
    [
        "axes: {device: cpu, hf_token: [abc123xyz, abc123xyz]}",
        "axes: {device: cpu, hf_token: [other]}\nexclude: {hf_token: abc123xyz}",
        "axes: {device: cpu}\nenv: {HF_TOKEN: [abc123xyz]}",
        "axes: {device: cpu}\nenv: HF_TOKEN=abc123xyz",
        "axes: {device: cpu}\nenv: {PASSWORD: !abc123xyz }",
        "axes: {device: cpu}\nenv: {PASSWORD: *abc123xyz }",
        "axes: {device: cpu}\nenv: {HF_TOKEN=abc123xyz}",
        "axes: {device: cpu}\nengine: {--api-key abc123xyz}",
        "axes: {device: cpu}\nenv: {PASSWORD: qq,abc123xyz}",
        "axes: {device: cpu}\nenv: {OTEL_EXPORTER_OTLP_HEADERS: a=1,x-honeycomb-team=abc123xyz}",
        "axes: {device: cpu}\nenv: {PASSWORD: qq$(abc123xyz)}",
        "axes: {device: cpu}\nenv: {HF_TOKEN: ${HF_TOKEN:-abc123xyz}}",
    ],
)
def test_a_mistake_in_a_matrix_quotes_no_secret(tmp_path, monkeypatch, text):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # It has this test's id, from which the mask would learn the secret.
    with pytest.raises(MatrixError) as caught:
        load(tmp_path, text)
    assert "abc123xyz" not in str(caught.value)


def test_no_line_is_a_command_to_a_ci_service():
    text = "::error::a\n \t::stop-commands::b\n\x1b[1m::c\nm::id\nd ##[group]e\n\n:"
    assert escape_ci_commands(text) == "\\::error::a\n \t\\::stop-commands::b\n\x1b[1m\\::c\nm::id\nd ##\\[group]e\n\n:"
