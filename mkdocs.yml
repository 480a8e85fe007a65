site_name: recfeed
site_dir: build/site
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  /*.py
  __pycache__

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [site.css]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [dataclasses, docs/for_readers.py]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_labels: false
            show_if_no_docstring: true
            merge_init_into_class: true
            separate_signature: true
            docstring_section_style: list
            members_order: source
            filters: ["!^_", "!^describe$"]
            docstring_options:
              warnings: false
              returns_multiple_items: false
              returns_named_value: false

nav:
  - Overview: index.md
  - Manual:
      - tutorial.md
      - data.md
      - loader.md
      - transforms.md
      - gallery.md
      - tables.md
      - captions.md
      - detection.md
      - segmentation.md
      - scale.md
      - command.md
      - torch.md
      - mxnet.md
      - troubleshooting.md
  - Reference:
      - reference/README.md
      - reference/api/sources.md
      - reference/api/loader.md
      - reference/api/steps.md
      - reference/api/detection.md
      - reference/api/tools.md
      - reference/api/frameworks.md
      - reference/command.md
      - reference/mxnet.md
      - reference/formats.md
      - reference/limits.md
      - reference/platforms.md
      - reference/benchmarks.md
  - Project:
      - changelog.md
      - contributing.md
      - architecture.md
