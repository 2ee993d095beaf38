"""Finds neighbours: cases that differ only in their workload, and would each build the very same engine.

The first of them to run builds the engine, and runs the work of them all on it. `reuse.shared_engines` then gives each
case its part of what the engine did.

A case is one test: one combination of a matrix's values. A workload is a set of requests and the check of their output.
A job describes an engine to build, and its `work` lists the workloads to run on it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from harness.child.fingerprint import digest
from harness.judging import registry
from harness.judging.failure import NoVerdict
from harness.matrix.schema.settings import merge
from harness.matrix.schema.workloads import BUILT_IN
from harness.run.context import Context
from harness.run.kinds.workloads import CaseWorkloads
from harness.run.observing.observation import CaseWork
from harness.run.planning.plan import Plan


def groups(plans: Iterable[Plan]) -> list[list[Plan]]:
    """Return the plans in groups of neighbours, each in the order in which its work runs on the engine."""
    by_key: dict[str, list[Plan]] = {}
    for plan in plans:
        if key := _group_key(plan):
            by_key.setdefault(key, []).append(plan)
    # The first built-in workload goes first, as in a case with several: it looks for faults in an engine's first call.
    first = list(BUILT_IN)[:1]
    return [sorted(group, key=lambda plan: plan.settings.workload.run != first) for group in by_key.values()]


def work_of(context: Context, group: Iterable[Plan]) -> tuple[CaseWork, ...]:
    """Return the work of each case in `group` whose job differs from that of the context's case only in its work."""
    jobs = {}
    for plan in group:
        try:
            jobs[plan.case.name] = CaseWorkloads(replace(context, plan=plan), plan.settings).job
        except NoVerdict:  # That case's attempt will report the reason.
            continue
    this_job = jobs.get(context.plan.case.name)
    return tuple(
        CaseWork(name, job.work)
        for name, job in jobs.items()
        if this_job and replace(job, work=this_job.work) == this_job
    )


def _group_key(plan: Plan) -> str | None:
    """Return a digest that neighbours have in common, or None for a case that can have none."""
    case, settings = plan.case, plan.settings
    builds_one_engine = settings.stage == "generate" and settings.compile_cache == "any"
    if not (builds_one_engine and settings.workload.run == [case.axes.get("workload")]):
        return None
    try:
        workloads = registry.for_case(settings)
        if any(workload.repeats_for(settings) for workload in workloads):
            return None
        # The model's task, such as text or pooling, is in the key: an engine is built only if its model has the task
        # that the first case's workload needs.
        needs = [merge(*(workload.engine for workload in workloads)), workloads[0].task]
        others = settings.model_dump(exclude={"workload": {"run"}})
        return digest([case.matrix.name, {**case.axes, "workload": None}, plan.model, others, needs])
    except Exception:  # A vendor's workload can raise anything. Its case's attempt will report that.
        return None
