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
            docstring_options:
              warn_unknown_params: false  # An Interface lists its inputs as parameters.
            show_root_heading: true
            show_source: false
            show_bases: false
            heading_level: 3
nav:
  - Quick start: index.md
  - Guides:
      - guides/vbm.md
      - guides/lesions.md
      - guides/brain_age.md
      - guides/task_fmri.md
      - guides/pipeline.md
  - Reference:
      - tables.md
      - images.md
      - fmri.md
      - analyses.md
      - sites.md
      - local.md
      - machines.md
      - comparing.md
      - outputs.md
      - report.md
      - workflows.md
      - embedding.md
      - exchange.md
      - clusters.md
      - estimators.md
      - api.md
  - Background:
      - methods.md
      - calibration.md
      - power.md
      - accuracy.md
      - benchmarks.md
      - pronto.md
      - architecture.md
