name: prompts

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Name the repository that you install asi from, and pin it to a commit.
      - uses: OWNER/agent-self-improvement@main
        with:
          cases: tests/cases.csv
          max-usd: "1"
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
