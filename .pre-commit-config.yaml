# The hooks run through uv, so that they use the versions in uv.lock.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: uv run --locked ruff check --fix --force-exclude
        language: unsupported
        types: [python]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: uv run --locked ruff format --force-exclude
        language: unsupported
        types: [python]
        require_serial: true
      - id: lint-imports
        name: import layers
        entry: uv run --locked lint-imports
        language: unsupported
        files: \.py$|^pyproject\.toml$
        pass_filenames: false
