PYTHON ?= python3
BIN := .venv/bin

.PHONY: quickstart test test-all test-quick bench gpu lint format docs install

quickstart: install
	$(BIN)/mmsynssl quickstart $(if $(PHOTOS),--photos "$(PHOTOS)")

PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal

test: install
	$(PYTEST) -q --maxprocesses 4 -m 'not extended'

test-all: install
	$(PYTEST) -q --maxprocesses 4

test-quick: install
	$(PYTEST) -q --maxprocesses 4 -m 'not slow'

# ROWS="alexnet probe" measures only those.
bench: install
	$(BIN)/python tools/benchmarks/speed.py $(ROWS)

# Each outcome is printed as it arrives, and is kept in work_dirs/gpu/.
gpu: SHELL := bash -o pipefail
gpu: install
	$(BIN)/python -c 'import mmsynssl.engine.device as d; print(d.check_gpu() or exit("No GPU is visible."))'
	mkdir -p work_dirs/gpu
	PYTHONUNBUFFERED=1 $(PYTEST) -v --maxprocesses 8 -m gpu \
		| tee work_dirs/gpu/tests.log
	$(BIN)/python tools/benchmarks/speed.py --out work_dirs/gpu/speed.json \
		--seconds 4 cuda_graph alexnet resnet18 full_step compiled_step

docs: install
	$(BIN)/python tools/generate_reference.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

install: .venv/.installed

# OpenMMLab asks for an OpenCV that needs libGL, which most servers lack.
.venv/.installed: setup.py $(wildcard requirements/*.txt)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install $(PIP_FLAGS) -e '.[tests]'
	$(BIN)/pip uninstall -y opencv-python
	$(BIN)/pip install --force-reinstall --no-deps opencv-contrib-python-headless
	touch $@
