# The report page's checks, which are part of `make lint`, and the benchmarks of the reports.

PAGE := internal/profile/report/page

.PHONY: lint-page bench-report
BENCHES += bench-report
lint: lint-page

lint-page: node-modules
	$(NPM)/node_modules/.bin/tsc -p $(PAGE)
	$(NPM)/node_modules/.bin/oxlint --deny-warnings -D correctness -D suspicious -D eqeqeq -D no-var $(PAGE) internal/profile/diff/page

bench-report: build/perfspewd
	go test ./internal/profile/report -run - -bench . -benchtime 1x
