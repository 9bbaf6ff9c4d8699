# Checks on a machine that has a card but no network. See docs/cuda.md.

GPU_BUNDLE ?= gpu-bundle
# A Python of the card machine's version, to build the module with now rather than there.
GPU_PYTHON ?=
# One family (select, hans, ...) and some steps (cpp, python, sanitize, bench). The default is all.
FAMILY ?=
STEPS ?=

.PHONY: gpu-bundle gpu-check

gpu-bundle: .venv/run.installed  ## Gathers what gpu-check needs into one folder.
	cmake --preset release
	cmake --build --preset release -j $(JOBS) --target _core gpu_tests
	tools/gpu/bundle $(GPU_BUNDLE) $(GPU_PYTHON)

$(GPU_BUNDLE)/check.py:
	$(MAKE) gpu-bundle

gpu-check: $(GPU_BUNDLE)/check.py  ## The GPU tests, compute-sanitizer and the GPU benchmarks.
	$(PYTHON) $(GPU_BUNDLE)/check.py $(FAMILY:%=--family %) $(STEPS)
