site_name: agent-self-improvement
strict: true
use_directory_urls: false  # So that site/index.html opens from disk.
hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false  # The default fonts come from another host.
  features: [content.code.copy, navigation.footer, navigation.tabs]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: README.md
  - Start:
      - start/install.md
      - start/quickstart.md
      - start/function.md
      - start/files.md
      - start/gateway.md
  - Concepts:
      - concepts/loop.md
      - concepts/versions.md
      - concepts/held-out-test.md
      - concepts/gates.md
      - concepts/glossary.md
  - Evaluate:
      - evaluate/cases.md
      - evaluate/scorers.md
      - evaluate/tool-calls.md
      - evaluate/environments.md
      - evaluate/conversations.md
      - evaluate/judges.md
      - evaluate/results.md
      - evaluate/ci.md
  - Improve:
      - improve/optimizer.md
      - improve/edits.md
      - improve/review.md
      - improve/changing-model.md
      - improve/budgets.md
  - Learn from production:
      - production/logs.md
      - production/insights.md
      - production/picks.md
      - production/page.md
      - production/feedback.md
      - production/labels.md
      - production/cycles.md
      - production/ab-tests.md
      - production/memory.md
      - production/reflection.md
  - Build agents:
      - agents/prompts.md
      - agents/models.md
      - agents/tools.md
      - agents/images.md
      - agents/functions.md
      - agents/commands.md
      - agents/workflows.md
      - agents/canvas.md
      - agents/asking.md
      - agents/sub-agents.md
      - agents/self-modification.md
  - Operate:
      - operate/server.md
      - operate/runs.md
      - operate/workers.md
      - operate/postgresql.md
      - operate/limits.md
      - operate/privacy.md
      - operate/export.md
  - Extend:
      - extend/plugins.md
      - extend/optimizer.md
      - extend/profiles.md
      - extend/testing.md
  - Reference:
      - reference/cli.md
      - reference/settings.md
      - reference/python.md
      - reference/http.md
      - reference/json.md
      - reference/api.md
      - reference/errors.md
      - reference/gateway.md
      - reference/case-files.md
      - reference/scorers.md
      - reference/statistics.md
      - reference/search.md
      - reference/feedback.md
      - reference/memory.md
      - reference/prompts.md
      - reference/models.md
      - reference/tools.md
      - reference/workflows.md
      - reference/confidence.md
      - reference/agent-tools.md
      - reference/traces.md
      - reference/runs.md
      - reference/privacy.md
  - Project:
      - benchmarks.md
      - project/comparison.md
      - project/architecture.md
