"""What the judges of all workloads share.

`workload.py` has the base class of a workload, and `findings.py` has what a judge returns. `failure.py` has the
reasons for which a case gets no verdict. The other modules make up the token judge, `judge_tokens` in `scoring.py`:

1. `samples.py` checks the form of the output, such as its length.
2. A reference, as described in `reference.py`, scores each generated token.
3. `tokens.py` measures how far the output is from those scores.
4. `tolerances.py` says how far is too far.

A reproducing script embeds this code and runs it in the engine's interpreter. So whatever a judge calls must run on
Python 3.9 with only the standard library.
"""
