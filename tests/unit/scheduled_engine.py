"""A stand-in engine that schedules as vLLM does: token budget, paged cache, prefix caching, preemption and aborts.

It hands its steps to the harness's real `StepRecorder`, and takes its tokens from the toy model. It shows whether a
trace meets its states under many configurations. It proves nothing about engines: tests/engine does that on real vLLM.
"""

from collections import Counter, OrderedDict
from types import SimpleNamespace as Fake

from harness.child.protocol import wire
from harness.child.protocol.readback import Activity
from harness.child.readback.activity import StepRecorder
from tests.unit.toy_engine import Model, ToyDriver, no_fault

PARAMETERS = dict.fromkeys(("stop", "stop_token_ids", "allowed_token_ids", "seed", "structured_outputs"))


class Blocks:
    """Cached blocks are evicted in the order in which they were freed, and the others are used again at once."""

    def __init__(self, count):
        self.free = OrderedDict.fromkeys(range(1, count))
        self.users = Counter()
        self.by_content, self.content = {}, {}

    def take(self, block=None):
        if block is None:
            block = next(iter(self.free))
            self.by_content.pop(self.content.pop(block, None), None)
        self.free.pop(block, None)
        self.users[block] += 1
        return block

    def release(self, blocks):
        for block in reversed(blocks):
            self.users[block] -= 1
            if not self.users[block]:
                self.free[block] = None
                self.free.move_to_end(block, last=block in self.content)


class ScheduledDriver(ToyDriver):
    """`steps_per_call` above 1 imitates an engine in another process, which does not wait for its caller."""

    def __init__(self, configured, model=None, fault=no_fault, steps_per_call=1, newest_first=False):
        super().__init__(model or Model(), fault=fault)
        self._configured, self._steps_per_call, self._newest_first = configured, steps_per_call, newest_first
        self._blocks = Blocks(configured.cache_blocks)
        self._waiting, self._running, self._ended = [], [], set()
        self.worker = Fake(execute_model=lambda scheduled: None, vllm_config=Fake(speculative_config=None))
        self.recorder = StepRecorder()
        self.recorder._watch_steps(self.worker)

    def submit(self, requests, logprobs):
        new = [
            Fake(id=next(self._ids), request=each, logprobs=logprobs, generated=0, computed=0, blocks=[], hit=None)
            for each in requests
        ]
        self._waiting = new + self._waiting if self._newest_first else self._waiting + new
        return [each.id for each in new]

    def is_busy(self):
        return bool(self._waiting or self._running)

    def abort(self, request_id):
        self._end(next(each for each in self._waiting + self._running if each.id == request_id))

    def preempt_running(self):
        while self._running:
            self._preempt_the_newest()

    def call_workers(self, method):
        return [wire.encode(Activity(self.recorder.new_steps(), [], None))]

    def step(self):
        return {name: output for _ in range(self._steps_per_call) for name, output in self._one_step()}

    def _one_step(self):
        scheduled = self._schedule()
        self.worker.execute_model(scheduled)
        for each in [each for each in self._running if each.id in scheduled.num_scheduled_tokens]:
            each.computed += scheduled.num_scheduled_tokens[each.id]
            for block, content in zip(each.blocks, self._contents(each, each.computed), strict=False):
                if content not in self._blocks.by_content:
                    self._blocks.by_content[content], self._blocks.content[block] = block, content
            each.generated += each.computed == self._length(each)
            if each.generated == each.request.new_tokens:
                self._end(each)
                output = self._output(self._fault(each.request), each.logprobs)
                yield each.id, type(output)(output.prompt, each.hit, output.completions)

    def _schedule(self):
        configured, tokens, new, old = self._configured, {}, [], []
        budget, has_preempted = configured.max_num_batched_tokens, False
        for each in list(self._running):
            count = min(self._length(each) - each.computed, budget)
            while each in self._running and self._needed(each, each.computed + count) > len(self._blocks.free):
                has_preempted = self._preempt_the_newest()
            if count and each in self._running:
                old.append((each.id, each.computed, (self._grow(each, count),)))
                tokens[each.id], budget = count, budget - count
        while self._waiting and budget and len(self._running) < configured.max_num_seqs and not has_preempted:
            each = self._waiting[0]
            found = self._cached_blocks(each)
            left = self._length(each) - len(found) * configured.block_size
            room = len(self._blocks.free) - sum(block in self._blocks.free for block in found)
            if self._needed(each, self._length(each)) - len(found) > room:
                break
            if left > budget and not configured.enable_chunked_prefill:
                break
            each.blocks, each.computed = list(map(self._blocks.take, found)), self._length(each) - left
            each.hit = each.computed if each.hit is None else each.hit
            self._grow(each, min(left, budget))
            tokens[each.id], budget = min(left, budget), budget - min(left, budget)
            self._running.append(self._waiting.pop(0))
            new.append(self._as_new(each))
        ids, computed, blocks = zip(*old, strict=True) if old else ((), (), ())
        ended, self._ended = self._ended, set()
        return Fake(
            scheduled_new_reqs=new,
            scheduled_cached_reqs=Fake(req_ids=ids, num_computed_tokens=computed, new_block_ids=blocks),
            num_scheduled_tokens=tokens,
            scheduled_spec_decode_tokens={},
            finished_req_ids=ended,
        )

    def _as_new(self, each):
        return Fake(
            req_id=each.id,
            prompt_token_ids=each.request.prompt,
            num_computed_tokens=each.computed,
            block_ids=(list(each.blocks),),
            lora_request=each.request.adapter,
            sampling_params=Fake(**PARAMETERS | each.request.parameters(each.logprobs)),
        )

    def _length(self, each):
        return len(each.request.prompt) + each.generated

    def _needed(self, each, tokens):
        return -(-tokens // self._configured.block_size) - len(each.blocks)

    def _grow(self, each, count):
        more = [self._blocks.take() for _ in range(self._needed(each, each.computed + count))]
        each.blocks += more
        return more

    def _contents(self, each, tokens):
        """A key for each full block of the prompt among the first `tokens`."""
        size, prompt, key = self._configured.block_size, each.request.prompt, each.request.sampling.get("cache_salt")
        for end in range(size, min(tokens, len(prompt)) + 1, size) if self._configured.enable_prefix_caching else ():
            key = hash((key, *prompt[end - size : end]))
            yield key

    def _cached_blocks(self, each):
        blocks = [*map(self._blocks.by_content.get, self._contents(each, self._length(each) - 1)), None]
        return blocks[: blocks.index(None)]

    def _preempt_the_newest(self):
        each = self._running.pop()
        self._blocks.release(each.blocks)
        each.blocks, each.computed = [], 0
        self._waiting.insert(0, each)
        return True

    def _end(self, each):
        (self._running if each in self._running else self._waiting).remove(each)
        self._blocks.release(each.blocks)
        self._ended.add(each.id)
