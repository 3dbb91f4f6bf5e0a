site_name: logitfast
site_description: Fast, exact logistic regression with full inference
strict: true
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            heading_level: 3
            inherited_members: true
            separate_signature: false
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - guide.md
  - formulas.md
  - results.md
  - penalties.md
  - panels.md
  - matched-sets.md
  - outcomes.md
  - sources.md
  - scaling.md
  - cli.md
  - migrating.md
  - methods.md
  - benchmarks.md
  - reference.md
  - model-format.md
  - architecture.md
