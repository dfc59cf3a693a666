# `make` builds; `make demo` and `make test` also install what they need.
# Each file in mk/ adds the targets of one part, through `all` and BENCHES.

export CGO_ENABLED := 0
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/perfspewd
# Tests that root starts also run these as a plain user, to whom its home is closed.
RUNTIMES ?= $(if $(filter 0,$(shell id -u)),/var/cache/perfspewd,$(CACHE))/runtimes
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror
FUZZTIME ?= 5m
GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(CACHE)/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint

.PHONY: all build/perfspewd setup lint test fuzz bench clean
all: build/perfspewd

include $(wildcard mk/*.mk)

build/perfspewd:
	go build -trimpath -o $@ ./cmd/perfspewd

setup:
	@scripts/install-packages scripts/packages/test-*.txt

$(GOLANGCI):
	@echo "Installing golangci-lint $(GOLANGCI_VERSION) in $(@D)"
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

lint: $(GOLANGCI)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet ./...
	$(GOLANGCI) run --allow-serial-runners

test: setup
	$(MAKE) all lint
	CGO_ENABLED=1 go test -race -timeout 20m ./...

fuzz:
	scripts/fuzz $(FUZZTIME)

bench:
	$(MAKE) -j1 $(BENCHES)

clean:
	rm -rf build dist
