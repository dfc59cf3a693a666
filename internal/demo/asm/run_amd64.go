package asm

// flushInstructions has nothing to do: x86 keeps its caches coherent.
func flushInstructions(_, _ uintptr) error { return nil }
