"""The requests of the `echo` workload."""


def run(engine, how):
    if how == "requests_raise":
        raise ValueError("a slip of the requests")
    if how == "crash_in_a_step":
        engine.step("the echo")
    if how in ("crash_in_a_step", "crash_in_no_step"):
        engine.llm.fail = "crashed"
        engine.llm.generate([], [])
    if how == "refused":
        engine.llm.fail = "refuses_requests"
        engine.generate("the echo", [engine.prompts(0).short(1)])
    return {"wrong": [2, 1], "malformed": ["one"]}.get(how, [1, 2])
