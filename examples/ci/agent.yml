# Copy this to .github/workflows/. It scores the exported version on each pull request.
name: agent

on: pull_request

permissions:
  contents: read

jobs:
  eval:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # The file names agent-self-improvement, by its git URL and a commit.
      - run: pip install --requirement requirements.txt
      - run: asi eval tests/cases.csv -C exported --min-score 0.8 --max-usd 1 --junit junit.xml --markdown summary.md
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - if: ${{ !cancelled() && hashFiles('summary.md') != '' }}
        run: cat summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: junit
          path: junit.xml
