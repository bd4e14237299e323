site_name: adatap
site_description: Fast approximate Bayesian inference by TAP and expectation propagation
use_directory_urls: false # so that the site can be read from disk
exclude_docs: scripts/
hooks: [docs/scripts/typeset.py]

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - tables
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options:
              warn_missing_types: false
            filters: public
            heading_level: 3
            show_root_toc_entry: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_source: false

nav:
  - Home: index.md
  - How it works: concepts.md
  - Tutorials:
      - Mixed models: tutorials/mixed.md
      - Predict a column: tutorials/data.md
      - Recover a sparse signal: tutorials/recovery.md
      - Spins and their theory: tutorials/spins.md
  - Fitting data:
      - formulas.md
      - estimators.md
      - gaussian-processes.md
      - unsupervised.md
      - checking.md
      - plots.md
      - command.md
  - Building models:
      - solving.md
      - factors.md
      - signals.md
      - detection.md
      - states.md
      - graphs.md
      - constraints.md
  - Scaling up:
      - scale.md
      - cluster.md
      - gpu.md
  - The method:
      - methods.md
      - trust.md
      - theory.md
      - bolthausen.md
      - papers.md
  - Reference:
      - reference.md
      - model-files.md
      - saved-models.md
  - The project:
      - race.md
      - benchmarks.md
      - architecture.md
      - contributing.md
