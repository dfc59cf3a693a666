package dumpfile

import (
	"path/filepath"
	"strconv"
	"strings"
)

// PID returns the number in a path that ends in jit-PID.dump.
func PID(path string) (uint32, bool) { return numberIn(path, "jit-", ".dump") }

// MapPID returns the number in a path that ends in perf-PID.map.
func MapPID(path string) (uint32, bool) { return numberIn(path, "perf-", ".map") }

func numberIn(path, prefix, suffix string) (uint32, bool) {
	if !strings.HasSuffix(path, suffix) {
		return 0, false
	}
	digits, ok := strings.CutPrefix(strings.TrimSuffix(filepath.Base(path), suffix), prefix)
	n, err := strconv.ParseUint(digits, 10, 32)
	return uint32(n), ok && err == nil
}
