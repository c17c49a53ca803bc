PYTHON ?= python3
LOCK := requirements/constraints.txt
UV := .venv/bin/uv pip install --quiet --compile-bytecode

.PHONY: demo test ui lint test-all test-oldest readers peers lock

demo: .venv/.product
	.venv/bin/scholartok run demo

ui: .venv/.product
	.venv/bin/scholartok ui $(RECIPE)

test: .venv/.test
	.venv/bin/pytest -n 2 --dist loadfile

lint: .venv/.dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Needs Chromium, Slurm and micromamba on this machine.
test-all: test .venv/.dev readers test-oldest
	.venv/bin/pytest -n 2 --dist loadfile -m "browser or cluster or compat or readers or slow"

test-oldest: .venv-oldest/.installed
	.venv-oldest/bin/pytest -n 2 --dist loadfile $(addprefix scholartok_tests/,training test_encoding.py release \
		corpus/test_outside_tokenizers.py sources/test_hub.py sources/test_addresses.py)

readers: .venv-readers/.installed .venv-llama/bin/llama-tokenize

peers: .venv/.dev
	.venv/bin/uv venv --quiet --allow-existing --python .venv/bin/python .venv-peers
	$(UV) --python .venv-peers -r requirements/peers.txt
	$(UV) --python .venv-peers --target .venv-peers/tokenizers-1 --no-deps tokenizers==1.0.1

lock: .venv/.uv
	.venv/bin/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml -o $(LOCK)

.venv/.uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet -c $(LOCK) uv
	@touch $@

.venv/.product: EXTRAS =
.venv/.test: EXTRAS = [test]
.venv/.dev: EXTRAS = [test,dev,cluster]
.venv/.product .venv/.test .venv/.dev: .venv/.uv pyproject.toml $(LOCK)
	$(UV) --python .venv -c $(LOCK) -e '.$(EXTRAS)'
	@touch $@

.venv-oldest/.installed: .venv/.uv pyproject.toml requirements/oldest.txt $(LOCK)
	.venv/bin/uv venv --quiet --allow-existing --python .venv/bin/python .venv-oldest
	$(UV) --python .venv-oldest -c requirements/oldest.txt -e '.[test]'
	@touch $@

.venv-llama/bin/llama-tokenize:
	micromamba create --quiet --yes --prefix ./.venv-llama --channel conda-forge 'llama.cpp=9222=cpu*'

.venv-readers/.installed: requirements/readers.txt $(LOCK)
	$(PYTHON) -m venv .venv-readers
	.venv-readers/bin/pip install --quiet --no-warn-conflicts -r requirements/readers.txt \
		$$(grep -oE '^(mlflow-skinny|sqlalchemy|alembic)==\S+' $(LOCK))
	.venv-readers/bin/pip install --quiet --no-deps mosaicml-streaming==0.13.0 megatron-core==0.16.1
	.venv-readers/bin/pip install --quiet --no-deps --upgrade --target .venv-readers/older-trl trl==1.17.1
	@touch $@
