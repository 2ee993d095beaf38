"""A fetch takes only the files that the case needs, from either hub."""

import sys
from fnmatch import fnmatch
from types import SimpleNamespace

import pytest

from harness.child.jobs import fetch
from harness.child.protocol.fetch import FetchJob

NEVER_NEEDED = ["model.gguf", "onnx/model.onnx", "original/consolidated.pth"]


@pytest.fixture(params=["huggingface_hub", "modelscope"])
def hub(request):
    return request.param


@pytest.fixture
def fetched(hub, tmp_path, monkeypatch):
    """Fetches from a stand-in for the hub's client. Gives the files that arrived, and the revision."""
    folder = tmp_path / "c0ffee"
    folder.mkdir()
    monkeypatch.setenv("VLLM_USE_MODELSCOPE", str(hub == "modelscope"))

    def run(files, weights=True, has_config=True):
        def hf_hub_download(name, file, revision):
            if not has_config:
                raise KeyError(file)
            return str(folder / file)

        def snapshot_download(name, revision, ignore_patterns=()):
            if hub == "huggingface_hub" and has_config and revision != folder.name:
                raise OSError("this mirror lists a commit whose files it does not have")
            for file in ["config.json", *files, *NEVER_NEEDED]:
                if not any(fnmatch(file, pattern) for pattern in ignore_patterns):
                    (folder / file.replace("/", "-")).touch()
            return str(folder)

        errors = SimpleNamespace(EntryNotFoundError=KeyError)
        client = SimpleNamespace(snapshot_download=snapshot_download, hf_hub_download=hf_hub_download, errors=errors)
        monkeypatch.setitem(sys.modules, hub, client)
        fetch.download_model.cache_clear()
        sent = []
        fetch.run(FetchJob("acme/tiny", revision=None, weights=weights), SimpleNamespace(send=sent.append))
        (answer,) = sent
        return {file.name for file in folder.iterdir()}, answer.revision

    return run


@pytest.mark.parametrize(
    ("offered", "weights", "taken"),
    [
        (["model.safetensors", "model.bin"], True, ["model.safetensors"]),
        (["model.bin"], True, ["model.bin"]),
        (["model.safetensors", "model.bin"], False, []),
    ],
)
def test_at_most_one_format_of_the_weights_is_fetched(fetched, offered, weights, taken):
    assert fetched(offered, weights)[0] == {"config.json", *taken}


def test_a_model_without_weights_is_an_error(fetched):
    with pytest.raises(FileNotFoundError, match="acme/tiny has no weights"):
        fetched([])


def test_a_repository_needs_no_configuration(fetched):
    assert "tokenizer.json" in fetched(["tokenizer.json"], weights=False, has_config=False)[0]


def test_only_a_folder_that_is_named_after_its_commit_pins_the_revision(fetched, hub):
    assert fetched(["model.safetensors"])[1] == ("c0ffee" if hub == "huggingface_hub" else None)
