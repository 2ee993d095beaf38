# Runs matrices on each runner, then merges, compares and publishes the results. docs/how-to/ci.md shows how to call it.
name: Compatibility matrix

on:
  workflow_call:
    inputs:
      runners:
        description: 'A JSON list with an entry for each runner, such as {"label": "h100", "device": "cuda"}'
        type: string
        required: true
      harness:
        description: Where pip finds vllm-matrix, as a git URL or a path in the calling repository
        type: string
        required: true
      arguments:
        description: More arguments of `vllm-matrix run`, such as matrix files; split at spaces
        type: string
        default: ""
      python:
        description: The runner's interpreter that has vLLM; an entry's own "python" wins
        type: string
        default: python3
      budget:
        description: The time for cases. Keep it well below timeout-minutes.
        type: string
        default: 150m
      timeout-minutes:
        description: The minutes after which the run is killed
        type: number
        default: 180
      pages:
        description: Publish the report on GitHub Pages
        type: boolean
        default: false
    secrets:
      HF_TOKEN:
        description: For gated models
        required: false

env:
  HARNESS: ${{ inputs.harness }}

jobs:
  # GitHub's machines compress the cache with zstd, and a self-hosted runner without zstd cannot see it. So this job
  # restores the earlier nights on one of GitHub's machines, and passes them to the runners as an artifact.
  history:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/cache/restore@v5
        with:
          path: .vllm-matrix-nights
          key: vllm-matrix-${{ github.workflow }}-${{ github.run_id }}
          restore-keys: vllm-matrix-${{ github.workflow }}-
      - uses: actions/upload-artifact@v7
        with:
          name: vllm-matrix-nights
          path: .vllm-matrix-nights
          include-hidden-files: true
          if-no-files-found: ignore
          retention-days: 3
          overwrite: true

  run:
    name: ${{ matrix.runner.label }}
    needs: history
    # Earlier nights only set the order of the cases, so the night goes on without them.
    if: ${{ !cancelled() }}
    strategy:
      fail-fast: false
      matrix:
        runner: ${{ fromJSON(inputs.runners) }}
    runs-on: ${{ matrix.runner.label }}
    timeout-minutes: 1440
    env:
      LABEL: ${{ matrix.runner.label }}
      DEVICE: ${{ matrix.runner.device }}
      ENGINE: ${{ matrix.runner.python || inputs.python }}
    steps:
      - uses: actions/checkout@v5
        timeout-minutes: 15
      - name: Install the harness beside the engine's environment
        timeout-minutes: 15
        run: |
          python3 -m venv "$RUNNER_TEMP/harness"
          "$RUNNER_TEMP/harness/bin/pip" install "$HARNESS"
      # Download by pattern: downloading by name fails if the artifact is missing, as it is on the first night.
      - uses: actions/download-artifact@v8
        continue-on-error: true
        with:
          pattern: vllm-matrix-nights
          merge-multiple: true
          path: .vllm-matrix-nights
      # The time limit is on this step and not on the job, so that the results are uploaded after a timeout too.
      - name: Run the matrices
        timeout-minutes: ${{ inputs.timeout-minutes }}
        env:
          ARGUMENTS: ${{ inputs.arguments }}
          BUDGET: ${{ inputs.budget }}
          GIVEN_TOKEN: ${{ secrets.HF_TOKEN }}
        run: |
          # A secret that is not set reads as blank, which must not replace the runner's own token.
          if [[ -n "${GIVEN_TOKEN//[[:space:]]/}" ]]; then export HF_TOKEN="$GIVEN_TOKEN"; fi
          unset GIVEN_TOKEN
          shopt -s nullglob
          nights=(.vllm-matrix-nights/night-*.json)
          read -ra arguments <<< "${ARGUMENTS//$'\n'/ }"
          exec "$RUNNER_TEMP/harness/bin/vllm-matrix" run --device "$DEVICE" --matrix-require \
            --matrix-runner="$LABEL" --matrix-python="$(command -v "$ENGINE" || echo "$ENGINE")" \
            --matrix-budget="$BUDGET" --matrix-report="$RUNNER_TEMP/results/$LABEL" \
            "${nights[@]/#/--matrix-history=}" "${arguments[@]}"
        shell: bash
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: vllm-matrix-results-${{ strategy.job-index }}
          path: ${{ runner.temp }}/results
          overwrite: true

  report:
    needs: run
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    outputs:
      written: ${{ steps.merge.outcome == 'success' }}
    steps:
      - uses: actions/checkout@v5
      - run: pipx install "$HARNESS"
      - uses: actions/download-artifact@v8
        with:
          pattern: vllm-matrix-results-*
          path: vllm-matrix-results
      - uses: actions/cache/restore@v5
        with:
          path: .vllm-matrix-nights
          key: vllm-matrix-${{ github.workflow }}-${{ github.run_id }}
          restore-keys: vllm-matrix-${{ github.workflow }}-
      - name: Merge the runners' results
        id: merge
        env:
          LABELS: ${{ join(fromJSON(inputs.runners).*.label, ',') }}
        run: |
          vllm-matrix report vllm-matrix-results --expect-runner="$LABELS" \
            --archive=.vllm-matrix-nights --out=vllm-matrix-report
          cat vllm-matrix-report/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/cache/save@v5
        with:
          path: .vllm-matrix-nights
          key: vllm-matrix-${{ github.workflow }}-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        with:
          name: vllm-matrix-report
          path: vllm-matrix-report
          overwrite: true
      - uses: actions/upload-pages-artifact@v5
        if: inputs.pages
        with:
          name: pages-${{ github.run_attempt }}
          path: vllm-matrix-report
      - name: Compare with last night
        if: hashFiles('vllm-matrix-report/baseline.json') != ''
        run: vllm-matrix diff vllm-matrix-report/baseline.json vllm-matrix-report

  # This job declares no permissions and inherits the caller's. So a caller that does not publish need not grant any.
  publish:
    needs: report
    if: ${{ !cancelled() && inputs.pages && needs.report.outputs.written == 'true' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v5
        id: deploy
        with:
          artifact_name: pages-${{ github.run_attempt }}
