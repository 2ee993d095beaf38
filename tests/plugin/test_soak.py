"""A soak through pytest, on the stand-in: one engine goes through many rounds, and a failing round is the last."""

from tests.running import builds


def test_rounds_share_one_engine_and_the_script_of_a_late_crash_has_only_its_round(project):
    trace = project.root / "trace"
    variants = {"healthy": {"trace": str(trace)}, "late_crash": {"at": {"call 400": ["crash"]}}}
    project.stand_in(variants, workload={"duration": "2s"})
    run = project.run("--matrix-isolate")
    healthy, crashed = run.results.cases
    assert (healthy.status, healthy.workloads, len(builds(trace))) == ("supported", ["text", "traffic"], 1)
    assert (healthy.evidence["soak"]["rounds"] > 2, healthy.evidence["soak"]["seconds"] >= 2) == (True, True)
    # The stand-in's reference is a second engine, which cannot run beside the first.
    assert "only the last round's tokens" in healthy.steps_not_run["earlier rounds"]
    script = (run.folder / crashed.reproducer).read_text()
    assert (crashed.status, "engine.generate(" in script) == ("crashed", False)
    assert 0 < script.count("engine.play('longest context'") + script.count("engine.play('each kind alone'") < 20
