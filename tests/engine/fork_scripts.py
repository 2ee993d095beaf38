"""Runs reproducing scripts in forks of one process that has imported vLLM, which saves each of them the import.

This runs in the engine's interpreter, as `fork_scripts.py RUNS`. RUNS is a JSON list of scripts, each with its extra
environment variables. The last line of the output is the list of their exit codes.
"""

import gc
import importlib
import json
import os
import runpy
import subprocess
import sys
import traceback

POPEN = subprocess.Popen


def run_and_exit(argv, env):
    """Do in this forked process what `python ARGV` does."""
    os.environ.update(env)
    sys.argv = argv
    code = 125
    try:
        runpy.run_path(argv[0], run_name="__main__")
    except SystemExit as ending:
        code = ending.code
    except BaseException:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(code)


def fork_instead_of_starting(command, env, **options):
    """A script starts itself again to run the engine. Here `preexec_fn` runs it in the fork, and never returns."""
    subprocess.Popen = POPEN

    def run_in_the_fork():
        os.closerange(3, 256)  # `Popen` waits until the fork has closed one of these.
        run_and_exit(command[2:], env)

    return POPEN(command, preexec_fn=run_in_the_fork, **options)


def exit_code(script, env):
    sys.stdout.flush()
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    subprocess.Popen = fork_instead_of_starting
    return run_and_exit([script], env)


for module in ("vllm.entrypoints.llm", "transformers.models.llama.modeling_llama"):
    importlib.import_module(module)
importlib.import_module("vllm.plugins").load_general_plugins()
gc.freeze()
print(json.dumps([exit_code(script, env) for script, env in json.loads(sys.argv[1])]))
