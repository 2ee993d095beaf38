"""The entry script of a child process. The Python that has vLLM runs it as `boot.py job FD` or `boot.py server FD`.

FD is the descriptor of a socket to pytest's process. `job` runs one job, such as testing one engine. `server` starts a
fork server, which imports vLLM once and then forks a copy of itself for each job. A fork server itself runs
`boot.py inspection FD`, which `inspection.py` explains.

pytest's process runs this script through a symbolic link to this package, named `vllm_matrix_child`. Only the link's
folder goes on `sys.path`, so the engine sees none of the harness's other packages.

`multiprocessing` imports this file again, as `__mp_main__`, in each worker that vLLM spawns. There it starts
recording the worker's errors (`incidents`), and keeps the worker's ports on the loopback interface (`loopback`
and `connectors`).
"""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    link = Path(__file__).parent
    sys.path[:] = [entry for entry in sys.path if Path(entry) not in (link, link.resolve())] + [str(link.parent)]
    importlib.import_module("vllm_matrix_child.main").main(sys.argv[1], int(sys.argv[2]))
elif __name__ == "__mp_main__":
    importlib.import_module("vllm_matrix_child.incidents").watch()
    importlib.import_module("vllm_matrix_child.loopback").restrict_listeners()
    importlib.import_module("vllm_matrix_child.connectors").keep_on_loopback()
