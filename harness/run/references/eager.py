"""The reference of last resort: the same vLLM on the same device, in eager mode and with another attention backend.

The reference is the trusted model that an engine's output is compared with. A question is a prompt with the tokens that
the engine under test produced for it. To score a question is to compute the reference's logprobs for those tokens.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from harness.child.fingerprint import digest
from harness.child.protocol.engine import Configuration, EngineArguments, EngineJob, Modes, WorkloadSpec
from harness.child.protocol.reference import REFERENCE_TOP_LOGPROBS, Question, Questions, Score, Scores
from harness.judging.failure import NoVerdict, ReferenceFailed
from harness.judging.findings import Findings
from harness.judging.reference import EAGER_VLLM, ReferenceScores
from harness.matrix.vocabulary import AUTO
from harness.results.record import Values
from harness.run.context import Context
from harness.run.observing.observation import Observation
from harness.run.process import messages
from harness.run.readback import effective
from harness.run.reserving.reservation import MemoryReadings, Needs, Reservation, reserved
from harness.run.reuse.levels import Isolation

_ARGUMENTS_LEFT_OUT = (
    "speculative_config",
    "compilation_config",
    "data_parallel_size",
    "logprobs_mode",
    "kv_transfer_config",
    "kv_offloading_size",
)
# The reference's context is one token longer than the tested engine's, which may be more than the model declares.
_EXTRA_ENV = {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1"}


@dataclass
class EagerReference:
    context: Context
    reuse_level: Isolation
    """Starts the child process that builds the reference's engine."""
    tested: EngineJob
    """What the engine under test was built from. `configuration` and `effective` (the values that ran) are its too."""
    configuration: Configuration
    effective: Values
    expected_questions: Callable[[], Sequence[Question]] = tuple
    """The questions that the case's other workloads will ask. Each build is slow, so the first answers these too."""
    is_device_taken: bool = False
    """Whether the engine under test is still running."""
    asked: EngineArguments | None = None
    """The arguments and environment variables of the reference's engine, once it has scored something."""
    _scores: dict[str, Score] = field(default_factory=dict)
    _last: ReferenceScores | None = None

    def score(self, questions: Sequence[Question], why: str) -> ReferenceScores:
        """Score the questions, on a new engine unless an earlier one has. `why` says why Transformers is not used."""
        if self.is_device_taken:
            raise ReferenceFailed(f"the eager reference needs the device, which the engine still has, and {why}")
        if any(question.medium for question in questions):
            raise ReferenceFailed(f"only Transformers can score the output for an image or a sound, and {why}")
        keys = list(map(digest, questions))
        if self._last is None or not self._scores.keys() >= set(keys):
            wanted = {digest(each): each for each in (*questions, *self.expected_questions())}
            missing = {key: question for key, question in wanted.items() if key not in self._scores}
            self._last = self._score_on_a_new_engine(list(missing.values()), why)
            self._scores.update(zip(missing, self._last.scores, strict=True))
        return replace(self._last, scores=[self._scores[key] for key in keys])

    def _score_on_a_new_engine(self, questions: Sequence[Question], why: str) -> ReferenceScores:
        tested_backends = str(self.effective.get("backend") or "").split("+")
        job = self._job(questions)
        observation, memory = self._observe(replace(job, avoid_backends=list(filter(None, tested_backends))))
        leak = memory.leak
        # The configuration was accepted but nothing was scored, so perhaps no other backend works on this device.
        if observation.resolved and not observation.outputs and any(tested_backends):
            self.context.log.say("trying the reference again, with no change of backend")
            observation, memory = self._observe(job)
            leak = leak or memory.leak
        if not (
            observation.outputs and observation.read_back and observation.platform and observation.engine_arguments
        ):
            cause = observation.failure and observation.failure.cause
            raise ReferenceFailed(f"the eager reference failed: {f'{cause.type}: {cause.message}' if cause else ''}")
        self.asked = EngineArguments(
            observation.engine_arguments.arguments, observation.engine_arguments.variables | _EXTRA_ENV
        )
        scores = messages.validate(Scores, observation.outputs[0].output, "the eager reference's answer").scores

        backend = str(effective.of_engine(observation.read_back, observation.platform).get("backend") or "")
        has_another_backend = (
            bool(backend) and all(tested_backends) and set(backend.split("+")).isdisjoint(tested_backends)
        )
        # Any code that the two engines share could be wrong in both in the same way. So the output is reported as
        # unverified unless they differ both in the backend and in the use of graphs or compilation.
        tested_is_eager = self.effective.get("cudagraph_mode") == self.effective.get("compilation_mode") == "NONE"
        findings = Findings(
            unverified=() if has_another_backend and not tested_is_eager else ("output",),
            leak=leak and f"the eager reference leaked: {leak}",
        )
        how = f"with {backend}" if has_another_backend else "and with no other attention backend"
        return ReferenceScores(
            EAGER_VLLM, scores, (f"scored by the same engine in eager mode, {how}: {why}",), findings
        )

    def _job(self, questions: Sequence[Question]) -> EngineJob:
        arguments = {name: value for name, value in self.tested.arguments.items() if name not in _ARGUMENTS_LEFT_OUT}
        arguments.update(
            enforce_eager=True,
            enable_prefix_caching=False,
            max_logprobs=REFERENCE_TOP_LOGPROBS,
            # The longest request fills the context, and scoring it takes one token more.
            max_model_len=self.configuration.max_model_len + 1,
            num_gpu_blocks_override=None,
        )
        modes = Modes(self.tested.modes.backend, cudagraph_mode=AUTO, compilation_mode="NONE")
        work = [WorkloadSpec("score", "references.eager", Questions(list(questions)))]
        return replace(
            self.tested,
            arguments=arguments,
            modes=modes,
            work=work,
            entrypoint="offline",
            open_ended=False,
            prefill=None,
        )

    def _observe(self, job: EngineJob) -> tuple[Observation, MemoryReadings]:
        def build(reservation: Reservation) -> Observation:
            self.context.log.say("building the eager engine that serves as the reference")
            with self.reuse_level.empty_cache() as cache:
                return self.reuse_level.build(
                    self.context, replace(reservation, env=reservation.env | _EXTRA_ENV), job, cache
                )

        observation, memory = reserved(self.context, Needs.MEMORY, build)
        if observation.failure and observation.cut_off():
            raise NoVerdict(observation.failure)
        return observation, memory
