# Checks on a machine that has a card but no network. See docs/cuda.md.

GPU_BUNDLE ?= gpu-bundle
# A Python of the card machine's version, to build the module with now rather than there.
GPU_PYTHON ?=
# The cards to build for. H100 and H200 alone are 90.
GPU_ARCHS ?= 80-real;90
# One family (select, hans, ...) and some steps (cpp, python, sanitize, bench). The default is all.
FAMILY ?=
STEPS ?=

SOURCE_SUM = cat $$(find include src -type f | LC_ALL=C sort) | cksum

.PHONY: gpu-bundle gpu-check

gpu-bundle: .venv/run.installed  ## Gathers what gpu-check needs into one folder.
	cmake --preset release -D 'CMAKE_CUDA_ARCHITECTURES=$(GPU_ARCHS)'
	cmake --build --preset release -j $(JOBS) --target _core gpu_tests
	tools/gpu/bundle $(GPU_BUNDLE) $(GPU_PYTHON)
	$(SOURCE_SUM) > $(GPU_BUNDLE)/sources.sum

$(GPU_BUNDLE)/check.py:
	$(MAKE) gpu-bundle

gpu-check: $(GPU_BUNDLE)/check.py  ## The GPU tests, compute-sanitizer and the GPU benchmarks.
	@$(SOURCE_SUM) | cmp -s - $(GPU_BUNDLE)/sources.sum || \
	  { echo "$(GPU_BUNDLE) was built from other sources; run make gpu-bundle" >&2; exit 1; }
	$(PYTHON) $(GPU_BUNDLE)/check.py $(FAMILY:%=--family %) $(STEPS)
