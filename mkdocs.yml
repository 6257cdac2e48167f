site_name: rsjax
strict: true
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - Using it:
      - running.md
      - long-runs.md
      - spaces.md
      - host.md
      - studies.md
      - from-scipy-and-evosax.md
  - Methods:
      - methods.md
      - default.md
      - two-phase.md
      - learning.md
      - annealing.md
      - step-search.md
      - model-search.md
      - combinatorial.md
      - theory.md
  - Inside:
      - performance.md
      - writing-a-method.md
      - architecture.md
      - api.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            force_inspection: true # The list of methods is computed.
            show_root_heading: true
            show_source: false
            show_bases: false
            filters: ["!^_"]
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
