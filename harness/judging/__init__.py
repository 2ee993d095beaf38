"""What the judges of all workloads share.

A workload is a set of requests, and its judge is the code that checks their output. A case is one test of a matrix.

`workload.py` has the base class of a workload, and `findings.py` has what a judge returns. `failure.py` has the
reasons for which a case can end early. `forced_chats.py` judges the server's parsers. The other modules make up the
token judge, `judge_tokens` in `scoring.py`:

1. `samples.py` checks the form of the output, such as its length.
2. The reference, a trusted model described in `reference.py`, gives its logprobs for each generated token.
3. `tokens.py` measures how far the output is from those logprobs.
4. `tolerances.py` says how far is too far.

A script that reproduces a failure embeds this code, and runs in the Python environment that has vLLM. So whatever a
judge calls must run on Python 3.9 with only the standard library.
"""
