package ring

// Prefetch starts to fetch the memory for a frame of about size bytes, so that
// its cache misses pass while the JIT works. The address need not be mapped.
func Prefetch(addr uintptr, size int)
