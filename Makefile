PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
# The benchmarks take their models from the helper modules of the tests.
BENCH := PYTHONPATH=tests $(BIN)/python

.PHONY: demo test test-quick lint bench bench-speed bench-pytorch bench-programs bench-verdicts bench-copies bench-tuning bench-zoo bench-nodes bench-gpu setup web

demo: .venv/.iree
	$(BIN)/opblame demo

# Two tests read exports with speedscope, and skip on a machine without npm.
test: .venv/.dev $(if $(shell command -v npm),web/node_modules)
	$(BIN)/python -m pytest -m "not alone" --numprocesses 2 --dist loadgroup --no-loadscope-reorder
	$(BIN)/python -m pytest -m alone

test-quick: .venv/.dev
	$(BIN)/python -m pytest -m "not (runtime or slow or alone)" --numprocesses 2 --dist loadgroup

lint: .venv/.dev web/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd web && npm run --silent check && OUT_DIR=../build/page npm run --silent build
	for f in report.js report.css; do cmp -s build/page/$$f src/opblame/views/page/$$f || { echo "$$f is stale: make web"; exit 1; }; done

web: web/node_modules
	cd web && npm run --silent build

web/node_modules: web/package-lock.json
	cd web && npm ci --silent
	touch $@

bench:
	$(MAKE) --keep-going bench-speed bench-pytorch bench-programs bench-verdicts bench-copies bench-tuning bench-zoo bench-nodes

bench-speed: .venv/.dev
	$(BIN)/python -m compileall -q src
	status=0; for name in iree_record runtimes onednn_logs executor pass_logs large_graphs large_weights profiles page growth; do $(BENCH) benchmarks/$$name.py || status=1; done; exit $$status

bench-pytorch: .venv/.dev
	status=0; for name in pytorch planted_line; do $(BENCH) benchmarks/$$name.py || status=1; done; exit $$status

bench-programs: .venv/.dev
	$(BIN)/python benchmarks/decoder_exports.py build/decoders
	$(BENCH) benchmarks/program_recording.py build/decoders

bench-verdicts: .venv/.dev
	$(BENCH) benchmarks/compare_calibration.py
	$(BENCH) benchmarks/diff_noise.py

bench-copies: .venv/.dev
	$(BIN)/python benchmarks/decoder_exports.py build/decoders
	$(BENCH) benchmarks/copies.py build/copies

bench-tuning: .venv/.dev
	$(BIN)/python benchmarks/decoder_exports.py build/decoders
	$(BENCH) benchmarks/tuning.py build/tuning

bench-zoo: .venv/.dev
	$(BIN)/python benchmarks/zoo_exports.py build/zoo
	$(BENCH) benchmarks/zoo.py build/zoo

bench-nodes: .venv/.dev
	$(BENCH) benchmarks/onnx_node_tests.py

# It needs no GPU, only PyTorch's traces of one: make bench-gpu TRACES="a.json b.json.gz"
bench-gpu: .venv/.dev
	$(BIN)/python -m compileall -q src
	$(BENCH) benchmarks/device_traces.py $(TRACES)

setup: .venv/.dev

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.iree: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[iree]"
	$(BIN)/python -m compileall -q src
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[all,dev]"
	$(BIN)/python -m compileall -q src
	touch $@ .venv/.iree
