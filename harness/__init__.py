"""Hardware compatibility tests for vLLM and its plugins.

This module loads in every pytest run of the Python environment, so it must load quickly. Its names are therefore
imported from `harness.api` on first use.

pytest warns if a plugin was imported before pytest could rewrite its asserts, and a program may import this one that
early. This marker in the docstring turns the warning off: PYTEST_DONT_REWRITE
"""

from typing import TYPE_CHECKING

__all__ = [
    "Adapter",
    "Attachments",
    "Batch",
    "CannotExercise",
    "Case",
    "CaseResult",
    "Change",
    "Completion",
    "Configuration",
    "Control",
    "Embeddings",
    "Engine",
    "Environment",
    "Findings",
    "Matrix",
    "Medium",
    "ModelInfo",
    "Pooling",
    "PoolingQuestions",
    "Position",
    "Prompts",
    "Request",
    "RequestRefused",
    "RequestsSeen",
    "Results",
    "Sample",
    "Score",
    "ScoredSamples",
    "Settings",
    "Status",
    "Step",
    "Transcript",
    "Trial",
    "Unit",
    "UserError",
    "Workload",
    "coarser_precisions",
    "diff",
    "judge_forced_chats",
    "judge_parts",
    "judge_tokens",
    "load_matrix",
    "load_results",
    "precision_of",
    "send_forced_chats",
    "step_kind",
    "swapped_media",
]

if TYPE_CHECKING:
    from harness.api import (
        Adapter,
        Attachments,
        Batch,
        CannotExercise,
        Case,
        CaseResult,
        Change,
        Completion,
        Configuration,
        Control,
        Embeddings,
        Engine,
        Environment,
        Findings,
        Matrix,
        Medium,
        ModelInfo,
        Pooling,
        PoolingQuestions,
        Position,
        Prompts,
        Request,
        RequestRefused,
        RequestsSeen,
        Results,
        Sample,
        Score,
        ScoredSamples,
        Settings,
        Status,
        Step,
        Transcript,
        Trial,
        Unit,
        UserError,
        Workload,
        coarser_precisions,
        diff,
        judge_forced_chats,
        judge_parts,
        judge_tokens,
        load_matrix,
        load_results,
        precision_of,
        send_forced_chats,
        step_kind,
        swapped_media,
    )
else:  # A type checker that saw `__getattr__` would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import harness.api

        return getattr(harness.api, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
