package asm

import "golang.org/x/sys/unix"

// flushInstructions asks the kernel, as fence.i reaches only the current hart.
func flushInstructions(start, end uintptr) error {
	const sysFlushICache = unix.SYS_ARCH_SPECIFIC_SYSCALL + 15
	if _, _, errno := unix.Syscall(sysFlushICache, start, end, 0); errno != 0 {
		return errno
	}
	return nil
}
