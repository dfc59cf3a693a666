//go:build !amd64

package ring

// Prefetch does nothing here, where its worth has not been measured.
func Prefetch(uintptr, int) {}
