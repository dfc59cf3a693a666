package asm

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// StackSize is the room that the frame of enter keeps for generated code.
const StackSize = 4096

// enter calls the machine code at entry, by the C calling convention.
func enter(entry uintptr, a, b int) int

// Executable is code in memory that can run.
type Executable []byte

// Map makes a copy of code that can run on this machine.
func Map(code []byte) (Executable, error) {
	memory, err := unix.Mmap(-1, 0, len(code), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("map memory for code: %w", err)
	}
	copy(memory, code)
	x := Executable(memory)
	if err = unix.Mprotect(memory, unix.PROT_READ|unix.PROT_EXEC); err == nil {
		err = flushInstructions(x.Address(), x.Address()+uintptr(len(x)))
	}
	if err != nil {
		x.Close()
		return nil, fmt.Errorf("make code executable: %w", err)
	}
	return x, nil
}

// Address returns where the code starts.
func (x Executable) Address() uintptr { return uintptr(unsafe.Pointer(&x[0])) }

// Call runs the function at an offset. Go cannot preempt it, so keep each call short.
func (x Executable) Call(offset, a, b int) int {
	return enter(x.Address()+uintptr(offset), a, b)
}

// Close frees the code.
func (x Executable) Close() error { return unix.Munmap(x) }
