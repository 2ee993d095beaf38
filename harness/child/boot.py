"""The script that the engine's interpreter starts: `boot.py job FD` or `boot.py server FD`.

The parent runs it through a link named `vllm_matrix_child`. Only that link's folder goes on the path, so the engine
sees none of the harness's own packages. Multiprocessing imports this file again in each worker that vLLM spawns,
which is how the workers come to be watched too.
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
