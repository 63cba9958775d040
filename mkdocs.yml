site_name: causal-sweeps
site_description: Repeatable causal discovery experiments on Ray, tracked in MLflow

# Links name their files, so the built pages can be read straight from the disk.
use_directory_urls: false

theme:
  name: material
  # Web fonts would be requests to another host.
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

# `mkdocs build --strict` turns each of these warnings into an error.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - Getting started:
      - getting-started/install.md
      - getting-started/demo.md
      - getting-started/tutorial.md
  - Guides:
      - guides/large-sweep.md
      - guides/shards.md
      - guides/mlflow.md
      - guides/tuning.md
      - guides/own-method.md
      - guides/other-programs.md
      - guides/own-table.md
      - guides/leaderboard.md
      - guides/paper.md
      - guides/sharing.md
  - Reference:
      - Sweeps:
          - reference/commands.md
          - reference/specs.md
          - reference/forecasts.md
          - reference/racing.md
          - reference/workspaces.md
          - reference/clusters.md
          - reference/presets.md
      - Inputs:
          - reference/tables.md
          - reference/graphs.md
          - reference/priors.md
          - reference/simulation.md
          - reference/catalogue.md
          - reference/time-series.md
          - reference/experiments.md
      - Methods:
          - reference/methods.md
          - reference/further-methods.md
          - reference/continuous-methods.md
          - reference/independence-tests.md
          - reference/calibrated.md
          - reference/questions.md
          - reference/cma.md
          - reference/deep-scms.md
          - reference/mechanisms.md
          - reference/gaps-and-groups.md
          - reference/fit-verdicts.md
      - LLMs:
          - reference/llms.md
          - reference/llm-priors.md
          - reference/memorisation.md
      - Outputs:
          - reference/metrics.md
          - reference/reports.md
          - reference/evidence.md
          - reference/controls.md
          - reference/checks.md
          - reference/effects.md
      - Python:
          - reference/python.md
          - reference/method-interface.md
          - api.md
  - Results: results.md
  - Architecture: architecture.md
