"""What was done to an engine, as a script's lines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.child.drivers.data_parallel import route
from harness.child.protocol.actions import Abandon, Action, ForgetPrefixes, Generate, Pool, Sleep, UsersCode, Wake
from harness.child.protocol.engine import Ranks
from harness.child.protocol.requests import CACHE_SALT, Request
from harness.run.check import Check
from harness.run.reproducer.literals import Code, Literals
from harness.run.reproducer.scene import NoScript

ENGINE = Code("engine")


@dataclass(frozen=True)
class Calls:
    literal: Literals
    driver: str
    """The module in `child/script`."""
    ranks: Ranks
    data_parallel_size: int

    def lines(self, actions: Sequence[Action], step: str | None = None, check: Check | None = None) -> Iterator[str]:
        """The outputs of `step` are gathered in `results`, for `check`."""
        operator = "="
        for action in actions:
            yield f"say({self.literal(action.step)})"
            is_checked = check is not None and action.step == step
            if check and check.before and is_checked:
                yield check.before
            if is_checked and isinstance(action, (Generate, Pool)):
                yield f"results {operator} {self._call(action)}"
                operator = "+="
            else:
                yield self._call(action)

    def request(self, request: Request, **routing: int) -> Code:
        call = self.literal.call
        prompt: object = request.prompt if request.chat is None else request.chat
        if request.medium:
            prompt = call("with_image" if request.chat else "with_sound", request.medium.number, prompt)
        given = {"max_tokens": request.new_tokens, **request.sampling, **routing}
        if self.driver != "server":
            given.pop(CACHE_SALT, None)
        elif request.stream:
            given["stream"] = True
        if request.adapter:
            given["adapter"] = call("lora", request.adapter.seed)
        if "logit_bias" in given:
            given["logit_bias"] = {int(token): bias for token, bias in given["logit_bias"].items()}
        if "structured_outputs" in given:
            given["structured_outputs"] = call("grammar", **given["structured_outputs"])
        return call("request", prompt, **given)

    def _call(self, action: Action) -> str:
        call = self.literal.call
        match action:
            case Generate(requests=requests):
                function = "generate" if requests[0].chat is None else "chat"
                return "".join([f"{function}(\n    engine,\n", *(f"    {one},\n" for one in self._sent(requests)), ")"])
            case Pool(pooling=pooling):
                return call(pooling.task, ENGINE, pooling.texts, *([pooling.query] if pooling.task == "score" else []))
            case Abandon(request=request):
                return call("abandon" if self.driver == "server" else "generate", ENGINE, self.request(request))
            case Sleep() | Wake():
                return call(type(action).__name__.lower(), ENGINE)
            case ForgetPrefixes():
                return call("forget_prefixes", ENGINE)
            case UsersCode(check=str(check)):
                file, _, name = check.rpartition(":")
                source = Path(file).read_text(encoding="utf-8-sig", errors="replace").splitlines(keepends=True)
                quoted = Code("".join(["(\n", *(f"    {self.literal(line)}\n" for line in source), ")"]))
                return call("run_check", call("as_users_have_it", ENGINE), file, quoted, name)
        raise NoScript("a workload of another package drove the engine itself, so its requests are not known")

    def _sent(self, requests: Sequence[Request]) -> list[Code]:
        if self.driver != "data_parallel":
            return [self.request(each) for each in requests]
        routed = route(requests, self.ranks, self.data_parallel_size - 1)
        return [self.request(each, rank=rank) for rank, each in routed]
