site_name: sojourn
site_description: Hidden Markov models for Python and the command line
theme: readthedocs

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions: [tables, fenced_code]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - index.md
  - Manual:
      - tutorial.md
      - fitting.md
      - emissions.md
      - transitions.md
      - covariates.md
      - continuous-time.md
      - functional.md
      - segments.md
      - uncertainty.md
      - effects.md
      - forecasting.md
      - backtests.md
      - streaming.md
      - plots.md
      - large-data.md
      - gpu.md
      - hmmlearn.md
      - own-family.md
      - own-transitions.md
  - Command line:
      - command-line.md
      - tables.md
      - model-file.md
  - Guides:
      - guides/market-regimes.md
      - guides/animal-movement.md
      - guides/disease-progression.md
      - guides/cpg-islands.md
      - guides/genomic-tracks.md
      - guides/protein-families.md
      - guides/genes.md
      - guides/tagging.md
      - guides/activity.md
      - guides/spoken-words.md
      - guides/neural-network.md
  - API reference:
      - api/models.md
      - api/fitting.md
      - api/emissions.md
      - api/transitions.md
      - api/functional.md
      - api/analysis.md
      - api/plots.md
      - api/sklearn.md
      - api/tasks.md
      - api/authors.md
      - api/errors.md
  - Inside:
      - formulas.md
      - architecture.md
      - performance.md
      - limits.md
