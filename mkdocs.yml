site_name: bayesgenes
site_description: Find the few genes that tell classes apart, and how far to trust them.
theme:
  name: readthedocs
  highlightjs: false
hooks: [docs/mathml.py]
exclude_docs: "*.py"
extra_css: [style.css]
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.highlight:
      noclasses: true
      pygments_lang_class: true
  - pymdownx.arithmatex:
      generic: true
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
  - Start here: index.md
  - Tutorials:
      - tutorials/geo.md
      - tutorials/rna-seq.md
      - tutorials/panel.md
      - tutorials/own-score.md
      - tutorials/robust.md
  - Guides:
      - guides/from-r.md
      - guides/files.md
      - guides/command-line.md
      - guides/designs.md
      - guides/outcomes.md
      - guides/genes.md
      - guides/outliers.md
      - guides/prediction.md
      - guides/new-samples.md
      - guides/validation.md
      - guides/robustness.md
      - guides/extending.md
      - guides/results.md
  - Mathematics:
      - mathematics/models.md
      - mathematics/discoveries.md
      - mathematics/designs.md
      - mathematics/outliers.md
      - mathematics/sets.md
      - mathematics/classifiers.md
      - mathematics/intervals.md
      - mathematics/likelihoods.md
  - Measurements:
      - measurements/prediction.md
      - measurements/genes.md
      - measurements/intervals.md
      - measurements/speed.md
      - measurements/reproductions.md
      - measurements/data-sets.md
  - Reference:
      - reference.md
      - model-format.md
      - architecture.md
