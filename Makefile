# Each target makes the virtual environment that it needs.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
# An editable build recompiles on import, with the cython and ninja on this path.
IN_VENV := PATH="$(BIN):$$PATH"
# import-linter reads the source directory, which the editable build would hide.
FROM_SOURCE := MESONPY_EDITABLE_SKIP="$(CURDIR)/.venv/meson"
PYTEST := $(IN_VENV) MPLBACKEND=agg pytest --quiet
NEED_TORCH := sklearn_tsot/torch.py sklearn_tsot/_torch sklearn_tsot/_kernels/triton
VARIANTS := $$($(IN_VENV) python -P -c \
	"from sklearn_tsot._kernels import machine; print(*machine.get_instruction_sets())")
# The last digits of a result, and so a doctest, can differ between the kernel's variants.
FOR_EACH_VARIANT := set -e; export SKLEARN_TSOT_KERNEL; variants=$(VARIANTS); \
	for SKLEARN_TSOT_KERNEL in $$variants
SPHINX := $(IN_VENV) sphinx-build --fail-on-warning --quiet --doctree-dir doc/_build/doctrees

.PHONY: install demo test test-torch test-gpu lint doc sanitize packages bench clean

install: .venv/installed

# WITH_GROUPS names dependency groups to install together with the package.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(IN_VENV) pip install --quiet "pip>=25.1"
	$(IN_VENV) pip install --quiet --group build
	$(IN_VENV) pip install --quiet --no-build-isolation -Cbuild-dir=.venv/meson -e . \
		$(WITH_GROUPS:%=--group %)
	touch $@

.PRECIOUS: .venv/group-%
.venv/group-%: .venv/installed
	$(if $(filter $*,$(WITH_GROUPS)),,$(IN_VENV) pip install --quiet --group $*)
	touch $@

demo: .venv/group-demo
	$(IN_VENV) python examples/demo.py

test: .venv/group-test
	$(PYTEST) tests --ignore=tests/pytorch
	$(FOR_EACH_VARIANT); do $(PYTEST) --doctest-modules sklearn_tsot $(NEED_TORCH:%=--ignore=%); done

# Without a GPU, Triton's interpreter runs the GPU's kernels.
test-torch: .venv/group-test .venv/group-torch .venv/group-triton
	$(PYTEST) --doctest-modules tests/pytorch sklearn_tsot/torch.py

test-gpu:
	$(if $(DATA),,$(error Name a data directory: make test-gpu DATA=path/to/ucr))
	$(MAKE) test-torch
	$(MAKE) bench SUITE=gpu

lint: .venv/group-lint
	$(IN_VENV) ruff check
	$(IN_VENV) ruff format --check
	$(IN_VENV) cython-lint $$(find sklearn_tsot -name "*.pyx" -o -name "*.pxd")
	$(IN_VENV) mypy
	$(IN_VENV) $(FROM_SOURCE) lint-imports --no-cache --no-logo

doc: .venv/group-doc
	$(SPHINX) -b html doc doc/_build/html
	$(FOR_EACH_VARIANT); do $(SPHINX) -b doctest doc doc/_build/doctest; done

sanitize: .venv/group-test
	variants=$(VARIANTS) && $(IN_VENV) $(FROM_SOURCE) .ci/sanitize $$variants

packages:
	PYTHON=$(PYTHON) .ci/packages

# The peers live apart from the project's own dependencies.
.venv-bench/installed: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet "pip>=25.1"
	.venv-bench/bin/pip install --quiet --group bench
	touch $@

SUITE ?= kernel
bench: .venv-bench/installed
	$(if $(DATA)$(filter lsot,$(SUITE)),,$(error Name a data directory: make bench DATA=path/to/ucr))
	.venv-bench/bin/pip install --quiet .
	.venv-bench/bin/python benchmarks/$(SUITE).py $(if $(filter-out lsot,$(SUITE)),"$(DATA)") $(ARGS)

clean:
	rm -rf .venv .venv-bench build dist doc/_build doc/auto_examples doc/generated
