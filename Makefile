# Each target sets up what it needs: uv in .tools, and the locked environment in .venv.
PYTHON ?= python3
UV = .tools/bin/uv
# uv finds or fetches the Python that .python-version names.
SYNC = $(UV) sync --frozen --inexact

.PHONY: install demo test lint

install: $(UV)
	$(SYNC)

demo: install
	.venv/bin/octojax demo

test: $(UV)
	$(SYNC) --group test --group oracles
	.venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(UV)
	$(SYNC) --group lint
	$(UV) lock --check
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/mypy launch
	.venv/bin/lint-imports

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet 'uv>=0.14,<0.15'
