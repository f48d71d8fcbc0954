RUN := scripts/with-env
export ROS_AUTOMATIC_DISCOVERY_RANGE := LOCALHOST
# The tests use no plug-in, and those of a sourced ROS are written for an older pytest.
export PYTEST_DISABLE_PLUGIN_AUTOLOAD := 1
NODE_TESTS := $(addprefix test/,core radio frontends world propagation beam channel graph nodes release $(addprefix recording/test_,decoders.py replay.py storage.py bag_statements.py) importers/test_drives.py)

.PHONY: demo env lint lock test test-oldest

demo:
	@scripts/setup-env demo
	@$(RUN) som demo --output out/demo-$$(date +%Y%m%d-%H%M%S)

env:
	@scripts/setup-env full

lint: env
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports --no-cache

lock:
	$(RUN) python scripts/lock.py

test: lint
	$(RUN) python -m pytest

# Without the extras, so without the tests that train a model.
test-oldest: export PYTHON ?= python3.10
test-oldest: export SOM_VENV := .venv-oldest
test-oldest: export SOM_LOCK := requirements/oldest.txt
test-oldest:
	@scripts/setup-env test
	$(RUN) python -m pytest $(NODE_TESTS)
