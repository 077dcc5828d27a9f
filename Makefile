PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin

.PHONY: offline install test lint weights

offline: .venv/installed  # the experiments that need no download, and their leaderboard
	$(BIN)/patternbench offline

install: .venv/installed

test: .venv/installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

weights: .venv/installed  # the pretrained backbones, 110 MB; without them their tests are skipped
	$(BIN)/python -c "from patternbench.preprocessing.embed.backbones import HUB_BACKBONES as b; [x.fetch_weights() for x in b.values()]"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c requirements.txt -e ".[dev,serve,tune]"
	touch $@
