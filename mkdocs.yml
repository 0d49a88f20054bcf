site_name: proofglass
strict: true
use_directory_urls: false
theme:
  name: mkdocs
  highlightjs: false
  navigation_depth: 2
markdown_extensions:
  - toc: {permalink: "#"}
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start:
      - Install: index.md
      - A credit model: tutorial-credit.md
      - A chat assistant: tutorial-assistant.md
      - From ratings to pay: tutorial-ratings.md
      - Which method: choosing.md
      - What a result promises: promises.md
  - Explain:
      - Additive models and trees:
          - Decisions: gam.md
          - Letters and advice: gam-letters.md
          - Models and domains: gam-models.md
          - Importing: gam-import.md
          - Scorecards: scorecards.md
          - Trees: gam-trees.md
          - Algorithms: gam-algorithms.md
      - What-if questions:
          - Asking: causal.md
          - Graphs: graphs.md
      - Features of language models:
          - Comparing: features.md
          - Published dictionaries: dictionaries.md
  - Audit:
      - Policies: policies.md
      - Retrieval: retrieval.md
      - The compliance gap: compliance.md
      - Readable suffixes: suffix.md
      - Your application: applications.md
      - Chat models: models.md
      - Judges: judges.md
      - Budgets and statistics: audits.md
  - Repair:
      - Gradients: gradients.md
      - Operating boxes: gradients-boxes.md
      - Toxicity: toxicity.md
      - Patches: patches.md
  - Data:
      - Raters: raters.md
      - Collecting ratings: collecting.md
      - Value, pay and price: market.md
  - Every method:
      - Runs: runs.md
      - The report: report.md
      - Tables: tables.md
      - The release gate: gate.md
      - Scale: scale.md
  - Reference:
      - Commands: reference.md
      - Python: python.md
      - Benchmarks: benchmarks.md
      - Coverage: coverage.md
      - Public data sets: data.md
      - Architecture: architecture.md
