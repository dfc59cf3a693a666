# `make test-runtimes` tests the runtimes that Debian lacks, from conda-forge.
# Other parts add their targets to RUNTIME_TESTS.

export PERFSPEW_RUNTIMES = $(RUNTIMES)

CONDA_dotnet := dotnet-sdk=10
CONDA_glibc := sysroot_linux-64=2.17 patchelf
CONDA_node18 := nodejs=18
CONDA_nodejs := nodejs=26
CONDA_openjdk8 := openjdk=8
CONDA_python312 := python=3.12
# This release crashes in a forked child when trampolines are on.
CONDA_python313 := python=3.13.12
CONDA_python := python=3.15
CONDA_ruby := ruby=4

$(RUNTIMES)/%:
	@command -v micromamba >/dev/null || { echo "Installing $* needs micromamba: see https://mamba.readthedocs.io"; exit 1; }
	@echo "Installing $(or $(CONDA_$*),$*) from conda-forge in $@"
	micromamba create -q -y -p $@ -c conda-forge --override-channels $(or $(CONDA_$*),$*)

.PHONY: test-runtimes test-runtimes-record bench-record bench-diff
RUNTIME_TESTS += test-runtimes-record
BENCHES += bench-record bench-diff

test-runtimes: setup
	$(MAKE) -j1 $(RUNTIME_TESTS)

test-runtimes-record: $(addprefix $(RUNTIMES)/,actionlint bun deno dotnet glibc node18 nodejs openjdk openjdk8 \
		python python312 python313 ruby)
	go test -count=1 -tags runtimes -run Conda -v ./internal/record

BENCH_RECORD ?= idle cpu finish memory code
bench-record: all $(SAMPLY) $(RUNTIMES)/python
	go run ./bench/record -samply $(SAMPLY) -python $(RUNTIMES)/python/bin/python3 $(BENCH_RECORD)

# It keeps its recordings. BENCH_DIFF=-fresh records again.
bench-diff: all
	go run ./bench/diff -cache $(CACHE)/diff-pool $(BENCH_DIFF)
