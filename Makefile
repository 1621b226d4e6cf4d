# Shortcuts over the presets in CMakePresets.json.
#
#   make                  build everything; the CLI is build/bin/caffeine
#   make test             build and run the tests
#   make demo             train LeNet on Fashion-MNIST; DATA=folder names other IDX files
#   make benchmark        time the benchmark nets
#   make lint             check formatting, run clang-tidy, ruff and mypy
#
# PRESET=cpu builds without CUDA, in build-cpu. INSTALL=no leaves the system's packages alone.

PRESET := default
INSTALL := yes
DATA :=
export DATA

build_dir := $(if $(filter default,$(PRESET)),build,build-$(PRESET))
build := cmake --build --preset $(PRESET)
install := $(if $(filter no,$(INSTALL)),@:,@scripts/install-packages)

.PHONY: all configure test demo benchmark lint clean
.NOTPARALLEL:

all: configure
	$(build)

configure:
	$(install) build
	@test -e $(build_dir)/build.ninja || cmake --preset $(PRESET)

test: all
	ctest --preset $(PRESET)

demo: configure
	$(if $(DATA),,$(install) demo)
	$(build) --target bin/caffeine
	examples/fashion_mnist/run.sh $(build_dir)/bin/caffeine $(build_dir)/demo $(if $(DATA),"$$DATA")

benchmark: all
	$(install) benchmark
	python3 benchmarks/run.py

lint: configure
	$(install) lint
	$(build) --target generated/caffeine/caffeine.pb.h
	scripts/lint $(build_dir)

clean:
	$(build) --target clean
