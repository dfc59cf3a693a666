.PHONY: bench-writer build/bench-writer soak
BENCHES += bench-writer

build/bench-writer-c: bench/writer/c/writer.c include/perfspew.h
	@mkdir -p build
	$(CC) -std=c11 $(CFLAGS) $(WARNINGS) -Iinclude -o $@ $<

build/bench-writer:
	go build -o $@ ./bench/writer

bench-writer: build/perfspewd build/bench-writer build/bench-writer-c
	build/bench-writer

soak: setup
	go test ./internal/tests/e2e -run 'Soak' -count 1 -timeout 1h -v -soak
