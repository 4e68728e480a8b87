site_name: nipype_pronto
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            show_root_heading: true
            show_source: false
            show_bases: false
            heading_level: 3
nav:
  - Quick start: index.md
  - Inputs:
      - tables.md
      - images.md
      - fmri.md
  - Analysing:
      - analyses.md
      - sites.md
      - local.md
      - machines.md
      - comparing.md
      - workflows.md
      - embedding.md
      - exchange.md
      - tutorial.md
      - clusters.md
      - estimators.md
  - Results:
      - outputs.md
      - report.md
  - Reference:
      - methods.md
      - calibration.md
      - power.md
      - accuracy.md
      - pronto.md
      - benchmarks.md
      - api.md
      - architecture.md
