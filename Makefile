# Each target needs only Python and make.
# PYTHON= names an interpreter that has your own vLLM.
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/vllm-matrix
BIN := .venv/bin
HAS_VLLM := import importlib.util as u, sys; s = u.find_spec("vllm"); sys.exit(not (s and s.origin))
CPU_ENGINE = $$($(BIN)/python scripts/engines.py current)
# The long tests are neighbours, and xdist's default would hand them all to one worker.
ON_TWO_CORES := -n 2 --dist worksteal
NEEDS_A_QUIET_MACHINE := tests/engine/test_speed.py

.PHONY: matrix test test-more test-all test-plugins test-bounds lint mutate bench example

ifeq ($(DEVICE),simchip)
matrix: .venv/run
	@echo "Simchip is a simulated accelerator. It runs on vLLM's own wheel, kept in $(CACHE)."
	@python="$(or $(PYTHON),$$($(BIN)/python scripts/engines.py simchip))" && \
	"$$python" -m pytest -m matrix examples/simchip/matrices/smoke.yaml --matrix-require
else
matrix: .venv/run
	@python="$(PYTHON)"; \
	if [ -z "$$python" ] && python3 -c '$(HAS_VLLM)'; then python=$$(command -v python3); fi; \
	if [ -z "$$python" ]; then \
		echo "No vLLM here, so using a pinned CPU build by a third party, kept in $(CACHE). PYTHON= names your own."; \
		python=$(CPU_ENGINE) || exit; device="--device cpu"; \
		command -v g++ >/dev/null || { echo "No g++ here, so torch.compile is off."; export TORCHDYNAMO_DISABLE=1; }; \
	fi; \
	$(BIN)/pytest -m matrix matrices/smoke.yaml --matrix-require --matrix-python="$$python" \
		$(if $(DEVICE),--device $(DEVICE),$${device:-$$($(BIN)/python scripts/active_device.py "$$python")})
endif

test: .venv/tools
	$(BIN)/pytest tests $(ON_TWO_CORES) -m "not (more or slow or plugins or actionlint)"

test-more: .venv/tools
	$(BIN)/pytest tests $(ON_TWO_CORES) -m "more and not (slow or plugins)"

test-all: .venv/tools
	$(BIN)/pytest tests $(ON_TWO_CORES) --ignore $(NEEDS_A_QUIET_MACHINE)
	$(BIN)/pytest $(NEEDS_A_QUIET_MACHINE)

test-plugins: .venv/dev
	$(BIN)/pytest tests -m "plugins and not slow" -rs

test-bounds: .venv/dev
	$(BIN)/pytest tests/release/test_lower_bounds.py -rs

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest tests/report -q -m actionlint

mutate: .venv/mutate
	nice $(BIN)/python scripts/mutate.py

bench: .venv/run
	$(BIN)/python -m benchmarks.matrices rows $(if $(PYTHON),--python "$(PYTHON)")
	$(BIN)/python -m benchmarks.matrices simchip
	$(BIN)/python -m benchmarks.matrices simchip --workload text
	$(BIN)/python -m benchmarks.matrices features $(if $(PYTHON),--python "$(PYTHON)")
	$(BIN)/python -m benchmarks.matrices architectures --every 5 $(if $(PYTHON),--python "$(PYTHON)")
	$(BIN)/python -m benchmarks.busy_units

example: .venv/tools
	$(BIN)/python -m benchmarks.example

.venv/run: pyproject.toml
	python3 -m venv .venv
	$(BIN)/python -m pip install --quiet -e .
	@touch $@

.venv/dev: .venv/run
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	@touch $@

.venv/mutate: .venv/dev
	$(BIN)/python -m pip install --quiet -e ".[mutate]"
	@touch $@

.venv/tools: .venv/dev scripts/tools.sh
	scripts/tools.sh "$(CACHE)/tools" $(BIN)/python
	@touch $@
