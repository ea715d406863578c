site_name: tautnet
site_description: Train small neural networks to high accuracy in seconds
use_directory_urls: false
hooks: [docs/nav.py]
exclude_docs: |
  nav.py
  __pycache__

theme:
  name: readthedocs
  highlightjs: false

validation:
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: false
            show_bases: false
            show_root_heading: true
            show_source: false
