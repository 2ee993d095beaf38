"""Where a case's models come from. The hub is a function that stands in for the download."""

from types import SimpleNamespace

import pytest

from harness.child.jobs.fetch import download_model
from harness.child.protocol.fetch import FetchJob, ModelFolder
from harness.judging.failure import Unavailable
from harness.models import SOURCES, FetchedModels, Model, ModelRequest
from harness.run.planning.models import ModelFetcher
from harness.run.process.clock import Clock
from tests.unit.builders import plan


def model_folder(path):
    path.mkdir(parents=True, exist_ok=True)
    (path / "config.json").write_text("{}")
    return str(path)


@pytest.fixture
def hub(tmp_path):
    """`jobs` has each download that was asked for."""
    jobs = []

    def download(job, *_):
        jobs.append(job)
        return ModelFolder(model_folder(tmp_path / "cache" / job.model), job.revision or "c0ffee")

    return SimpleNamespace(download=download, jobs=jobs, fetcher=ModelFetcher(SimpleNamespace(ask=download)))


@pytest.fixture
def find(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(model_folder(tmp_path / "current"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))

    def first_answer(name, revision=None, needs_weights=True):
        request = ModelRequest(name, revision, needs_weights, tmp_path / "matrices", tmp_path)
        return next(filter(None, (source(request, hub.download) for source in SOURCES)))

    return first_answer


@pytest.mark.parametrize(
    ("name", "existing"),
    [
        ("acme/tiny", ["current/acme/tiny", "matrices/acme/tiny"]),
        ("acme/tiny", ["matrices/acme/tiny"]),
        ("./模型 1", ["matrices/模型 1"]),
        ("~/tiny", ["home/tiny"]),
    ],
)
def test_a_folder_comes_before_the_hub_and_the_current_one_before_the_matrixs(find, hub, tmp_path, name, existing):
    first, *_ = [model_folder(tmp_path / each) for each in existing]
    assert (find(name), hub.jobs) == (Model(first, first), [])


@pytest.mark.parametrize("name", ["/no/such/folder", "./tiny", "../tiny", "~/tiny"])
def test_a_path_that_does_not_exist_is_never_sent_to_the_hub(find, hub, name):
    with pytest.raises(Unavailable) as caught:
        find(name)
    assert (str(caught.value), hub.jobs) == (f"the model folder {name} does not exist", [])


def test_the_hub_gives_a_recipe_with_the_commit_that_it_found(find, hub, tmp_path):
    model = find("acme/tiny", needs_weights=False)
    recipe = (download_model, "acme/tiny", "c0ffee", False)
    assert model == Model(str(tmp_path / "cache/acme/tiny"), "acme/tiny", "c0ffee", recipe)
    assert hub.jobs == [FetchJob("acme/tiny", None, False)]


def test_every_model_of_a_case_becomes_a_folder_and_is_fetched_once_in_a_run(hub, tmp_path):
    engine = {"tokenizer": "acme/words", "speculative_config": {"model": "acme/draft", "revision": "v2"}}
    planned = plan(model="acme/tiny", engine=engine, judge={"model": "acme/exact"})
    models, again = (hub.fetcher.fetch(planned, Clock()) for _ in range(2))
    folders = [models.engine["model"], models.engine["tokenizer"], models.engine["speculative_config"]["model"]]
    assert [*folders, models.reference] == [str(tmp_path / "cache" / job.model) for job in hub.jobs]
    assert [(job.model, job.revision, job.weights) for job in hub.jobs] == [
        ("acme/tiny", None, True),
        ("acme/words", None, False),
        ("acme/draft", "v2", True),
        ("acme/exact", None, True),
    ]
    assert again == models


def test_a_resumed_run_asks_for_the_commit_that_it_had_used(hub):
    hub.fetcher.pinned["acme/tiny"] = "beef"
    assert hub.fetcher.fetch(plan(model="acme/tiny"), Clock()).revisions == {"acme/tiny": "beef"}


def test_portable_arguments_name_each_model_as_another_machine_finds_it():
    by_folder = {"/a": Model("/a", "acme/tiny", "c0ffee"), "/b": Model("/b", "/b"), "/c": Model("/c", "draft", "v2")}
    arguments = {"model": "/a", "tokenizer": "/b", "speculative_config": {"model": "/c"}}
    models = FetchedModels(arguments, by_folder=by_folder)
    named = {"model": "acme/tiny", "tokenizer": "/b", "speculative_config": {"model": "draft"}}
    assert models.portable(arguments) == named
    pinned = named | {"revision": "c0ffee", "speculative_config": {"model": "draft", "revision": "v2"}}
    assert models.portable(arguments, for_vllm=True) == pinned
