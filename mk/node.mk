# The tests of JavaScript use the node on the PATH. These run them on the oldest and the newest too.

CONDA_node18 := nodejs=18

.PHONY: test-runtimes-node
RUNTIME_TESTS += test-runtimes-node

test-runtimes-node: $(RUNTIMES)/node18 $(RUNTIMES)/nodejs
	PATH=$(RUNTIMES)/node18/bin:$$PATH go test -count=1 -skip 'V8sLog' ./internal/runtimes/v8
	PATH=$(RUNTIMES)/node18/bin:$$PATH go test -count=1 -run JavaScriptNames ./internal/record
	PATH=$(RUNTIMES)/nodejs/bin:$$PATH go test -count=1 -v ./internal/runtimes/v8
	PATH=$(RUNTIMES)/nodejs/bin:$$PATH go test -count=1 -v -run JavaScript ./internal/record
