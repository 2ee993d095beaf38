"""Prints `--device NAME` for the platform that an interpreter's vLLM starts on, so that `make matrix` runs no other."""

import subprocess
import sys

CODE = "from vllm.platforms import current_platform as p; print('rocm' if p.is_rocm() else p.device_type)"

if __name__ == "__main__":
    found = subprocess.run([sys.argv[1], "-c", CODE], capture_output=True, text=True)
    if not found.returncode and (name := found.stdout.rstrip("\n").rpartition("\n")[2]):
        print(f"--device {name}")
