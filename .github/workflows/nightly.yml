name: Nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read
  id-token: write
  pages: write

concurrency: nightly

jobs:
  nightly:
    # The repository variable lists the accelerator runners, in the form of the `runners` input.
    if: vars.MATRIX_RUNNERS != ''
    uses: ./.github/workflows/matrix.yml
    with:
      runners: ${{ vars.MATRIX_RUNNERS }}
      harness: ./
      arguments: matrices
      pages: true
    secrets:
      HF_TOKEN: ${{ secrets.HF_TOKEN }}
