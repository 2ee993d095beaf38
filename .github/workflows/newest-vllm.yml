# The read-back uses vLLM's internals, and vLLM has a new release about every two weeks. This runs the simulated
# accelerator on the newest one, so that a change shows here before it reaches a vendor's nightly run.
name: Newest vLLM

on:
  schedule:
    - cron: "43 3 * * 1,4"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  simchip:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the newest vLLM, the harness and simchip
        run: python -m pip install --no-cache-dir --upgrade vllm . ./examples/simchip
      - name: Run the smoke and features matrices
        run: |
          python -m pytest -m matrix examples/simchip/matrices/smoke.yaml examples/simchip/matrices/features.yaml \
            --matrix-require --matrix-strict --matrix-report="$RUNNER_TEMP/report"
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: newest-vllm-report
          path: ${{ runner.temp }}/report
