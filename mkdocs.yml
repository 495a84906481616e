site_name: Sampan
site_description: Deep learning for ragged and sparse data
site_dir: build/manual
strict: true
use_directory_urls: false
hooks: [scripts/manual/hooks.py]
extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  icon:
    logo: material/sail-boat
  features: [content.code.copy, navigation.footer, navigation.indexes, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: teal
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: teal

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search:
      separator: '[\s\-,:!=\[\]()"`/]+|\.(?!\d)'
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            extensions: [scripts/manual/docstrings.py]
            docstring_options: {warn_missing_types: false}
            docstring_section_style: list
            filters: public
            heading_level: 2
            line_length: 80
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_signature_annotations: true
            show_source: false

# The hooks make the pages under project/ from files outside docs/, and add the reference's.
nav:
  - Home: index.md
  - Starting:
      - install.md
      - start.md
      - concepts.md
      - notebooks.md
      - from-pytorch.md
  - Tutorials:
      - tutorials/index.md
      - tutorials/regression.md
      - tutorials/text-classification.md
      - tutorials/sentiment.md
      - tutorials/semantic-search.md
      - tutorials/fine-tuning.md
      - tutorials/word-vectors.md
      - tutorials/recommendation.md
      - tutorials/tagging.md
      - tutorials/role-labelling.md
      - tutorials/translation.md
      - tutorials/images.md
      - tutorials/pretrained-resnet.md
      - tutorials/speech.md
      - tutorials/text-recognition.md
  - Guides:
      - Python API: python-api.md
      - tasks.md
      - commands.md
      - pretrained.md
      - data.md
      - sequences.md
      - operators.md
      - images-and-speech.md
      - training.md
      - files.md
  - Deploying:
      - deploying.md
      - serving.md
      - precision.md
      - c-library.md
      - onnx.md
  - Clusters and GPUs:
      - clusters.md
      - parameter-servers.md
      - fault-tolerance.md
      - gpu.md
  - Classic PaddlePaddle:
      - migrating.md
      - command-line.md
      - v1-configs.md
      - py-paddle.md
      - fluid.md
  - Reference:
      - Modules: reference.md
  - performance.md
  - Benchmarks: project/benchmarks/README.md
  - limits.md
  - questions.md
  - Developing:
      - architecture.md
      - extending.md
      - description.md
      - project/CONTRIBUTING.md
  - 中文:
      - 简介: project/README.zh-CN.md
      - start.zh-CN.md
