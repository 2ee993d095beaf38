"""`tools`, `reasoning` and `prompt_embeds` on real vLLM: healthy with each known parser, and with planted faults."""

import json
import shutil

import pytest

from harness.workloads.prompt_embeds import requests as prompt_embeds
from harness.workloads.reasoning.requests import MARKERS, PARTS
from harness.workloads.tools.formats import FORMATS, ONE_CALL
from tests.engine.conftest import EAGER, PLANTED, QUICK, faults, with_one_attempt
from tests.engine.reproducing import assert_scripts_follow_the_faults

pytestmark = [pytest.mark.engine, pytest.mark.slow]
SERVED = EAGER | {"entrypoint": "server"}
NEW_TOKENS = {
    "<repo_name>": "<think>",
    "<reponame>": "</think>",
    "<file_sep>": "<tool_call>",
    "<filename>": "</tool_call>",
    "<gh_stars>": "<|python_tag|>",
}


@pytest.fixture
def with_markers(whole_vocabulary, tmp_path):
    """A model whose tokenizer has the parsers' markers as added tokens, in place of some that nothing uses."""
    folder = shutil.copytree(whole_vocabulary, tmp_path / "with_markers")
    for file in folder.glob("tokenizer*.json"):
        text = file.read_text()
        for old, new in NEW_TOKENS.items():
            text = text.replace(json.dumps(old), json.dumps(new))
        content = json.loads(text)
        for token in (*content.get("added_tokens", ()), *content.get("added_tokens_decoder", {}).values()):
            token["special"] &= token["content"] not in NEW_TOKENS.values()
        file.write_text(json.dumps(content))
    return str(folder)


def verdicts(run):
    return [(case.status, case.cause and case.cause.step, case.unverified) for case in run.results.cases]


@pytest.mark.parametrize(
    ("workload", "argument", "parser"),
    [("tools", "tool_call_parser", each) for each in FORMATS]
    + [("reasoning", "reasoning_parser", each) for each in MARKERS],
)
def test_each_known_parser_is_right(project, with_markers, workload, argument, parser):
    project.matrix(model=with_markers, env=QUICK, engine={argument: parser}, axes=SERVED | {"workload": workload})
    assert verdicts(with_one_attempt(project).run()) == [("supported", None, [])]


@pytest.mark.parametrize(
    ("workload", "fault", "step"),
    [
        ("tools", "streamed_arguments_lose_a_digit", ONE_CALL),
        ("reasoning", "reasoning_stays_in_the_content", next(iter(PARTS))),
    ],
)
def test_a_parsers_fault_fails_its_workload_and_its_script(project, whole_vocabulary, workload, fault, step):
    project.matrix(model=whole_vocabulary, env=PLANTED | {"PLANTED_FAULT": fault}, axes=SERVED | {"workload": workload})
    run = with_one_attempt(project).run()
    assert verdicts(run) == [("wrong_output", step, [])]
    assert_scripts_follow_the_faults(project, run)


def test_embeddings_must_give_what_their_tokens_give(project, small):
    grid = EAGER | {"workload": "prompt_embeds", "fault": faults("healthy", "embeddings_of_a_later_chunk_start_again")}
    project.matrix(model=small, env=PLANTED, axes=grid)
    run = with_one_attempt(project).run()
    assert [each[:2] for each in verdicts(run)] == [("supported", None), ("wrong_output", prompt_embeds.MIXED)]
    assert_scripts_follow_the_faults(project, run, fork=True)
