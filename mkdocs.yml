site_name: Sampan
site_description: Deep learning for ragged and sparse data
site_dir: build/manual
strict: true
use_directory_urls: false
hooks: [scripts/manual/hooks.py, scripts/manual/language_switch.py]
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
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search:
      # jieba puts \u200b between Chinese words. The two ranges are Chinese punctuation.
      separator: '[\s\-,:!=\[\]()"`/\u200b\u3000-\u303f\uff00-\uff1f“”]+|\.(?!\d)'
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

# The hooks make the pages under project/ from files outside docs/, and add the reference's. A page
# shows only the menu of its own language.
nav:
  - Home: index.md
  - Get started:
      - install.md
      - quickstart.md
      - start.md
      - concepts.md
  - Learn from your data:
      - In a shell: commands.md
      - Tasks in Python: tasks.md
      - pretrained.md
      - tutorials/semantic-search.md
      - tutorials/fine-tuning.md
      - tables.md
  - Build a network:
      - python-api.md
      - data.md
      - sequences.md
      - operators.md
      - images-and-speech.md
      - training.md
      - files.md
      - datasets.md
      - notebooks.md
      - from-pytorch.md
  - Follow a tutorial:
      - tutorials/index.md
      - tutorials/regression.md
      - tutorials/text-classification.md
      - tutorials/sentiment.md
      - tutorials/word-vectors.md
      - tutorials/recommendation.md
      - tutorials/tagging.md
      - tutorials/role-labelling.md
      - tutorials/translation.md
      - tutorials/images.md
      - tutorials/pretrained-resnet.md
      - tutorials/speech.md
      - tutorials/text-recognition.md
  - Run an old program:
      - migrating.md
      - fluid.md
      - command-line.md
      - v1-configs.md
      - py-paddle.md
  - Deploy a model:
      - deploying.md
      - serving.md
      - precision.md
      - c-library.md
      - onnx.md
  - Use more hardware:
      - clusters.md
      - launching.md
      - parameter-servers.md
      - fault-tolerance.md
      - gpu.md
  - See whether it fits:
      - limits.md
      - performance.md
      - quality.md
      - Benchmarks: project/benchmarks/README.md
  - questions.md
  - Reference:
      - Modules: reference.md
  - project/CHANGELOG.md
  - Change Sampan:
      - architecture.md
      - extending.md
      - description.md
      - project/CONTRIBUTING.md
      - testing.md
  - 中文:
      - 首页: index.zh-CN.md
      - install.zh-CN.md
      - quickstart.zh-CN.md
      - start.zh-CN.md
      - concepts.zh-CN.md
      - tasks.zh-CN.md
      - pretrained.zh-CN.md
      - migrating.zh-CN.md
      - from-pytorch.zh-CN.md
