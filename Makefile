RUN := scripts/with-env
export ROS_AUTOMATIC_DISCOVERY_RANGE := LOCALHOST

.PHONY: demo env lint test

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

test: lint
	$(RUN) python -m pytest
