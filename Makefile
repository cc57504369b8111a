PYTHON ?= python3
# The training and benchmark kit: DATA holds train/, test/ and classes/; peers/ and tools/ lie beside it.
DATA ?= ../shared/data
BIN := .venv/bin
QUAKEDETECT := $(BIN)/quakedetect
PEERS ?= build/peers
# EQcorrscan builds against FFTW's headers, and needs an older ObsPy and so an older Python.
EQCORRSCAN ?= build/eqcorrscan
EQCORRSCAN_PYTHON ?= python3.11
KIT = --data $(DATA) --peers $(PEERS)/bin/python

.PHONY: demo test lint model accuracy bench experiments refining clean

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(PEERS)/bin/python:
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet torch==2.13.0
	$(PEERS)/bin/pip install --quiet seisbench==0.12.6 pyocto==0.2.2

$(EQCORRSCAN)/bin/python:
	$(EQCORRSCAN_PYTHON) -m venv $(EQCORRSCAN)
	$(EQCORRSCAN)/bin/pip install --quiet 'setuptools<80' wheel cython obspy==1.4.2 pandas
	$(EQCORRSCAN)/bin/pip install --quiet --no-build-isolation eqcorrscan==0.5.2

SAMPLE := sample_data/unterhaching
demo: .venv/installed
	rm -rf build/demo
	$(QUAKEDETECT) extract $(SAMPLE)/waveforms --catalog $(SAMPLE)/events.csv -c configs/demo.yaml -o build/demo/features.h5
	$(QUAKEDETECT) train build/demo/features.h5 --init bundled -c configs/demo.yaml -o build/demo/model.h5
	$(QUAKEDETECT) detect $(SAMPLE)/waveforms --model build/demo/model.h5 --stations $(SAMPLE)/stations.csv -o build/demo/catalog
	$(QUAKEDETECT) report build/demo/catalog -o build/demo/report.html
	@cut -d, -f1,2,5-9 build/demo/catalog/events.csv

test: .venv/installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

model: .venv/installed
	rm -rf build/model
	PATH="$(abspath $(BIN)):$$PATH" configs/bundled/build.sh $(firstword $(wildcard $(DATA)/train) $(DATA)) build/model quakedetect/models/bundled.h5

accuracy: .venv/installed $(PEERS)/bin/python
	$(BIN)/python benchmarks/accuracy.py $(KIT) $(ONLY)

bench: .venv/installed $(PEERS)/bin/python
	$(BIN)/python benchmarks/speed.py $(KIT) $(ONLY)

experiments: .venv/installed $(PEERS)/bin/python
	$(BIN)/python benchmarks/experiments.py $(KIT) $(ONLY)

refining: .venv/installed $(EQCORRSCAN)/bin/python
	$(BIN)/python benchmarks/refining.py $(KIT) --eqcorrscan $(EQCORRSCAN)/bin/python $(ONLY)

clean:
	rm -rf build dist
