# The npm packages that scripts/npm pins: real programs to record, and the page's checkers.

NPM := $(CACHE)/npm-$(firstword $(shell cksum scripts/npm/package-lock.json))

$(NPM):
	@command -v npm >/dev/null || { echo "Installing tsc and marked needs npm: see https://nodejs.org" >&2; exit 1; }
	@echo "Installing the packages of scripts/npm in $@" >&2
	mkdir -p $(CACHE) && new=$$(mktemp -d $@.XXXXXX) && cp scripts/npm/package*.json $$new && \
		npm ci --prefix $$new --ignore-scripts --no-audit --no-fund --loglevel=error >&2 && \
		{ mv -T $$new $@ || rm -r $$new; }

# Prints the folder of the packages.
.PHONY: node-modules
node-modules: $(NPM)
	@echo $(NPM)/node_modules
