# The quick half of `make lint`, with the same programs: `make hooks` installs them.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: clang-format
        name: clang-format
        entry: clang-format-19 -i
        language: system
        types_or: [c, c++, cuda]
