PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/installed

.PHONY: demo test test-quick e2e lint generate bench bench-memory bench-at-rest bench-search bench-scale bench-agents bench-cluster chaos lock compiled

demo: $(VENV)  ## A real API server, the operator and a server, on loopback. ARGS=--once exits at the end
	$(BIN)/mcp-operator demo $(ARGS)

test: compiled  ## Every test that needs no root
	$(BIN)/pytest --ignore tests/e2e --numprocesses 3 --dist loadfile $(ARGS)

test-quick: compiled  ## The pure tests: those that start no program and open no connection
	$(BIN)/pytest --quick --quiet $(ARGS)

e2e: compiled  ## The image and the chart on a real node. Needs root on Debian
	$(BIN)/pytest tests/e2e $(ARGS)

lint: $(VENV)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: $(VENV)  ## The CRDs, the field tables in docs/, and deploy/kustomize
	$(BIN)/python -m tests.support.generated

bench: compiled  ## The relay beside other MCP proxies
	$(BIN)/python -m benchmarks.relay $(ARGS)

bench-memory: compiled  ## A gateway's peak memory under large requests, results and notifications
	$(BIN)/python -m benchmarks.memory

bench-search: compiled  ## Tool search. ARGS names folders of tools and queries
	$(BIN)/python -m benchmarks.search $(ARGS)

bench-at-rest: compiled  ## The memory of an idle npx server and its bridge
	$(BIN)/python -m benchmarks.at_rest $(ARGS)

bench-scale: compiled  ## The operator with 1,000 and 10,000 servers
	$(BIN)/python -m benchmarks.scale $(ARGS)

bench-agents: compiled  ## The operator with 1,000 McpAgents on one profile
	$(BIN)/python -m benchmarks.agents $(ARGS)

bench-cluster: compiled  ## From kubectl apply until an agent in a pod has the tools. Needs root on Debian
	$(BIN)/python -m benchmarks.cluster $(ARGS)

chaos: compiled  ## The fault test, with 500 faults
	CHAOS_FAULTS=500 $(BIN)/pytest tests/chaos --timeout 0 $(ARGS)

lock: $(VENV)  ## Pin today's versions in constraints.txt
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

compiled: $(VENV)  # as an installed package is, even where PYTHONDONTWRITEBYTECODE is set
	$(BIN)/python -m compileall -q operator

$(VENV): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraints constraints.txt --editable '.[dev]'
	touch $@
