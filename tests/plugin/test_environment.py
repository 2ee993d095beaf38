"""What is recorded of a machine, so that a change shows and nothing else does."""

import pytest

from tests.running import STAND_IN_SETTINGS


@pytest.mark.slow
def test_a_changed_tuning_variable_shows_beside_the_baseline(project):
    name = "HCCL_BUFFSIZE"
    devices = project.acme(0)
    devices["acme"]["tuning_env"] = "ACME_FAST*"
    axes = {"device": ["cpu", "acme"], "v": {"a": {}, "b": {}}}
    project.matrix(**STAND_IN_SETTINGS, stage="config", devices=devices, axes=axes)
    tuned = dict.fromkeys([name, "ASCEND_X", "CNCL_X", "PT_HPU_LAZY_MODE", "TASK_QUEUE_ENABLE", "ACME_FAST_PATH"], "1")
    project.env |= tuned | {"ACME_OTHER": "1"}
    before = project.run(report="before")
    (environment,) = before.results.environments
    assert tuned.items() <= environment.variables.items()
    assert "ACME_OTHER" not in environment.variables
    # A run that leaves a device out knows nothing of its variables.
    before.interrupt("b")
    assert project.run("--matrix-resume", "--device=cpu", report="before").results.notes == []
    project.env[name] = "2"
    run = project.run("--matrix-baseline=before")
    assert f"${name} 1 → 2" in (run.folder / "index.html").read_text()


@pytest.mark.slow
def test_an_alias_that_vllm_installs_of_itself_does_not_stop_a_resume(project):
    def install(name, *files):
        (project.root / f"site/{name}-1.dist-info").mkdir(parents=True)
        (project.root / f"site/{name}-1.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        lines = [f"{file},,\n" for file in (f"{name}-1.dist-info/METADATA", *files)]
        (project.root / f"site/{name}-1.dist-info/RECORD").write_text("".join(lines))

    project.env["PYTHONPATH"] = str(project.root / "site")
    project.stand_in({"a": {}, "b": {}}, stage="config")
    project.run().interrupt("b")
    install("vllm")
    resumed = project.run("--matrix-resume")
    assert (resumed.code, resumed.results.notes) == (0, [])
    resumed.interrupt("b")
    install("other", "other.py")
    assert "other packages have changed" in project.run("--matrix-resume").results.notes[0]
