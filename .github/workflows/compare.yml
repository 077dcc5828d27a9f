# Shows what a pull request does to the results. It reads git alone: no data, no training.
name: Compare results

on: pull_request

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
      pull-requests: write
    env:
      PYTHONPATH: src  # for patternbench's own repository, which has no pin of itself
      MAIN: origin/${{ github.base_ref }}
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - run: pip install -r requirements.txt
      # Forks and Dependabot get a token that cannot write, and so the summary only.
      - name: Comment
        if: github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]'
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: python -m patternbench compare --main "$MAIN" --comment "$NUMBER"
      - name: Summary
        if: ${{ !cancelled() }}
        run: python -m patternbench compare --main "$MAIN" --format markdown --fail-on-regression >> "$GITHUB_STEP_SUMMARY"
