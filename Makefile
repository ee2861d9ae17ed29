PYTHON ?= $(shell command -v python$$(cat .python-version) || command -v python3)
BIN := .venv/bin
READY := .venv/.installed
REAL := --workspace build/real

.PHONY: install demo test lint real few-labels compare counting built-in gpu-check generated

install: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	rm -rf build/demo
	$(BIN)/lus demo --workspace build/demo

test: $(READY)
	$(BIN)/python -m compileall -q lusdata lustrain cli
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-check: $(READY)
	$(BIN)/python -m benchmarks.training --gpu-check

# Run after a change to the schemas, the demo or a command's help.
generated: demo
	$(BIN)/python -m lusdata.manifests.dictionary > data_manifests/README.md
	mkdir -p data_manifests/example
	cp build/demo/data_manifests/*.parquet data_manifests/example/
	$(BIN)/python -m typer luscli.main utils docs --name lus --title "Commands (generated)" --output docs/commands.md

# The key is public, as the data is. It makes the pseudonyms the same for everyone.
real: $(READY)
	@test -d "$(LUS_TEST_DATA)/covid_blues/lus_videos" -a -d "$(LUS_TEST_DATA)/pocus" || \
		{ echo "LUS_TEST_DATA must name a folder with covid_blues/ and pocus/: see docs/results.md." >&2; exit 2; }
	rm -rf build/real
	mkdir -p build
	echo "a public key for public data" > build/public.key
	$(BIN)/lus ingest "$(LUS_TEST_DATA)/covid_blues/lus_videos" $(REAL) --key build/public.key \
		--source covid_blues --licence "CC BY-NC-ND 4.0" --patient-pattern 'patient_(?P<patient>\d+)_(?P<site>[LR]\d)'
	$(BIN)/lus merge pocus "$(LUS_TEST_DATA)/pocus" $(REAL)
	$(BIN)/lus labels import benchmarks/labels/covid_blues.json $(REAL)
	$(BIN)/lus labels import benchmarks/labels/pocus.json $(REAL)
	$(BIN)/lus labels import "$(LUS_TEST_DATA)/covid_blues/severity.csv" $(REAL) \
		--labeller "COVID-BLUES experts" --kind human
	$(BIN)/lus split --by-patient $(REAL)
	$(BIN)/lus pretrain $(REAL)
	$(BIN)/lus finetune $(REAL)
	$(BIN)/lus evaluate $(REAL)

# The two tables of recipes in docs/results.md, on the workspace that `make real` leaves. Both can be stopped and resumed.
few-labels: $(READY)
	$(BIN)/python -m benchmarks.few_labels build/real

compare: $(READY)
	$(BIN)/lus compare $(REAL) --preset small --steps 250 --labels 59,20

# The figures of the count in docs/results.md, for the built-in model alone and with the detector of `make real`.
counting: $(READY)
	$(BIN)/python -m benchmarks.counting --data "$(LUS_TEST_DATA)" --patients test
	$(BIN)/python -m benchmarks.counting --data "$(LUS_TEST_DATA)" --patients test --model build/real/runs/finetune

# Replaces the network that ships in the package. One core simulates and one trains.
built-in: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m lustrain.training.built_in
