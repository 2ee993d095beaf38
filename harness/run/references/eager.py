"""The reference of last resort: the same vLLM on the same device, eager, and with another attention backend."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.child.protocol.engine import Configuration, EngineJob, Modes, Work
from harness.child.protocol.helpers import BEST, Question, Questions, Scores
from harness.judging.failure import NoVerdict
from harness.judging.findings import Findings
from harness.matrix.vocabulary import AUTO
from harness.results.record import Values
from harness.run.context import Context
from harness.run.observing.observation import Observation
from harness.run.process import messages
from harness.run.readback import effective
from harness.run.references.protocol import ReferenceFailed, Scored
from harness.run.reserving.reservation import MemoryReadings, Needs, Reservation, reserved
from harness.run.reuse.layer import Isolation

_LEFT_OUT = ("speculative_config", "compilation_config", "data_parallel_size")


@dataclass(frozen=True)
class Eager:
    context: Context
    layer: Isolation
    tested: EngineJob
    configuration: Configuration
    ran: Values
    """What the engine under test ran as."""

    def score(self, questions: Sequence[Question], why: str) -> Scored:
        """`why` the default reference is not used."""
        if any(question.medium for question in questions):
            raise ReferenceFailed(f"only Transformers can score the output for an image or a sound, and {why}")
        backends = str(self.ran.get("backend") or "").split("+")
        job = self._job(questions)
        observation, memory = self._observe(replace(job, avoid_backends=list(filter(None, backends))))
        leak = memory.leak
        if observation.resolved and not observation.produced and any(backends):
            self.context.log.say("trying the reference again, with no change of backend")
            observation, memory = self._observe(job)
            leak = leak or memory.leak
        if not (observation.produced and observation.read_back and observation.platform):
            cause = observation.failure and observation.failure.cause
            raise ReferenceFailed(f"the eager reference failed: {f'{cause.type}: {cause.message}' if cause else ''}")
        scores = messages.validate(Scores, observation.produced[0].output, "the eager reference's answer").scores
        own = str(effective.of_engine(observation.read_back, observation.platform).get("backend") or "")
        another_backend = bool(own) and all(backends) and set(own.split("+")).isdisjoint(backends)
        # Whatever the two engines share could be wrong in both alike.
        is_eager_itself = self.ran.get("cudagraph_mode") == self.ran.get("compilation_mode") == "NONE"
        findings = Findings(
            unverified=() if another_backend and not is_eager_itself else ("output",),
            leak=leak and f"the eager reference leaked: {leak}",
        )
        beside = f"with {own}" if another_backend else "and with no other attention backend"
        return Scored("vLLM, eager", scores, (f"scored by the same engine in eager mode, {beside}: {why}",), findings)

    def _job(self, questions: Sequence[Question]) -> EngineJob:
        arguments = {name: value for name, value in self.tested.arguments.items() if name not in _LEFT_OUT}
        arguments.update(
            enforce_eager=True,
            enable_prefix_caching=False,
            max_logprobs=BEST,
            # The longest request fills the context, and scoring it takes one token more.
            max_model_len=self.configuration.max_model_len + 1,
            num_gpu_blocks_override=None,
        )
        modes = Modes(self.tested.modes.backend, cudagraph_mode=AUTO, compilation_mode="NONE")
        work = Work("score", "score", Questions(list(questions)))
        return replace(self.tested, arguments=arguments, modes=modes, work=[work], entrypoint="offline")

    def _observe(self, job: EngineJob) -> tuple[Observation, MemoryReadings]:
        def build(reservation: Reservation) -> Observation:
            self.context.log.say("building the eager engine that serves as the reference")
            longer = replace(reservation, env=reservation.env | {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1"})
            with self.layer.empty_cache() as cache:
                return self.layer.build(self.context, longer, job, cache)

        observation, memory = reserved(self.context, Needs.MEMORY, build)
        if observation.failure and observation.cut_off():
            raise NoVerdict(observation.failure)
        return observation, memory
