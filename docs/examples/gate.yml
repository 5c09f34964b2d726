# Fails a pull request if a served model scores worse than its baseline. It needs no GPU and no torch.
#
# 1. Copy this file to .github/workflows/gate.yml, and set the three values under `env`.
# 2. If the server needs a key, save it as the repository secret OPENAI_API_KEY.
# 3. Run the command of "Score the model" once against the accepted model, and commit its baseline:
#      pgt-bench baseline runs/gate --output baseline.json
name: Spatial gate

on: [pull_request, workflow_dispatch]

permissions:
  contents: read

env:
  # A checkout, a wheel or a git URL. Pin it, because a new release can grade replies differently.
  PGT_BENCH: ./pgt-bench
  # An OpenAI-compatible server that the runner can reach, and its name for the model under test.
  BASE_URL: https://models.example.com/v1
  MODEL: my-model

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - name: Install pgt-bench
        run: pip install "$PGT_BENCH"
      - name: Score the model
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        # Exit status 3 means an incomplete run, which the next step reports and fails on.
        run: pgt-bench --model "$MODEL" --base-url "$BASE_URL" --tasks pgt --limit 48 --output runs/gate || [ $? -eq 3 ]
      - name: Compare with the baseline
        # `check` appends the comparison to the job summary.
        run: pgt-bench check baseline.json runs/gate --junit runs/gate/junit.xml
      - name: Upload the run and its report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: spatial-gate
          path: runs/gate
