site_name: bayesgenes
site_description: Find the few genes that tell classes apart, and how far to trust them.
theme:
  name: readthedocs
markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc:
      permalink: true
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            inherited_members: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Quickstart: index.md
  - Your own data:
      - files.md
      - transforms.md
      - designs.md
      - outcomes.md
      - command-line.md
      - results.md
  - Genes:
      - models.md
      - factors.md
      - search.md
      - outliers.md
  - Prediction:
      - classifiers.md
      - model-average.md
      - short-lists.md
      - validation.md
      - studies.md
  - Robustness:
      - estimators.md
      - likelihoods.md
  - extending.md
  - Evidence:
      - performance.md
      - reproductions.md
      - data-sets.md
  - Reference:
      - reference.md
      - model-format.md
      - architecture.md
