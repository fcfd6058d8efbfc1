PYTHON ?= python3
DEMO_DIR ?= runs/demo
BIN := .venv/bin

.PHONY: venv demo test test-slow format

venv: .venv/.installed

.venv/.installed: requirements.txt pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	touch $@

demo: venv
	$(BIN)/python train.py -m head=fcos,ssd,faster_rcnn output_dir=$(DEMO_DIR)
	@echo "See the curves with: $(BIN)/tensorboard --logdir $(DEMO_DIR)"
	$(BIN)/anchorlab compare $(DEMO_DIR)

test: venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

test-slow: venv
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal -m slow

format: venv
	$(BIN)/ruff check --fix
	$(BIN)/ruff format
