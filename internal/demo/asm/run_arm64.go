package asm

func syncCaches(start, end uintptr)

func flushInstructions(start, end uintptr) error {
	syncCaches(start, end)
	return nil
}
