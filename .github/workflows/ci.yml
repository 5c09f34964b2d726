name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models-${{ hashFiles('model_adapters/presets.yaml') }}
      - run: bash .ci/run
        env:
          # The runner has no GPU, and the CUDA build of torch is several gigabytes.
          UV_TORCH_BACKEND: cpu
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: gate
          path: runs/gate
