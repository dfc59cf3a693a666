.PHONY: bench-attach test-runtimes-attach
BENCHES += bench-attach
RUNTIME_TESTS += test-runtimes-attach
CONDA_openjdk := openjdk=25

bench-attach: build/perfspewd
	@scripts/install-packages scripts/packages/bench-attach.txt
	go run ./bench/attach

test-runtimes-attach: $(addprefix $(RUNTIMES)/,julia numba openjdk python)
	go test -count=1 -tags runtimes -run 'Julia|Runtimes/(julia|numba|openjdk|python)' -v ./internal/attach
