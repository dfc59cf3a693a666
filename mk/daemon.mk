.PHONY: bench-churn build/bench-churn
BENCHES += bench-churn

build/bench-churn-c: bench/churn/c/churn.c include/perfspew.h
	@mkdir -p build
	$(CC) -std=c11 $(CFLAGS) $(WARNINGS) -Iinclude -o $@ $<

build/bench-churn:
	go build -o $@ ./bench/churn

# Its longest dump takes 4 GB of /tmp for a minute.
bench-churn: build/perfspewd build/bench-churn build/bench-churn-c
	build/bench-churn

# Debian's package is only unpacked, as installing it would start a server.
PROMETHEUS = $(HOME)/.cache/perfspewd/prometheus
$(PROMETHEUS):
	scripts/fetch-debs $@ bookworm $$(dpkg --print-architecture) 'prometheus!'

build/promtool: | $(PROMETHEUS)
	@mkdir -p build
	ln -sf $(PROMETHEUS)/usr/bin/promtool $@
