# Build with: mkdocs build --strict -f .mkdocs.yml
site_name: compositecd
theme: readthedocs
exclude_docs: "*.py"

nav:
  - Quick start: index.md
  - Solving:
      - objectives.md
      - multi-output.md
      - examples.md
      - guarantees.md
      - paths.md
      - estimators.md
      - scalings.md
      - scale.md
  - Studying methods:
      - methods.md
      - nesting.md
      - choosing.md
      - comparing.md
      - plugins.md
  - Benchmarks:
      - Solvers: benchmarks.md
      - Methods: benchmarks-methods.md
      - Estimators: benchmarks-estimators.md
  - Reference:
      - api.md
      - architecture.md
      - changelog.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/signatures.py]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false
            merge_init_into_class: true
            members_order: source
            filters: ["!^_", "!^[A-Z_]+$", "!^(merged|resolve)$"]
