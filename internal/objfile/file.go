// Package objfile reads ELF files: their symbols, lines, inlined calls and unwind
// rules. Each part is decoded when it is first needed.
//
// The files are other users', and are not trusted. debug/elf and debug/dwarf
// allocate what a header claims, and a failed allocation cannot be recovered
// from, so this package reads both formats itself, within budgets that follow a
// file's size. A part that is damaged answers as if it were absent.
package objfile

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"

	"golang.org/x/sys/unix"
)

// A File is a 64-bit, little-endian ELF file. Its addresses are those that the
// linker gave it. It is safe for concurrent use.
type File struct {
	Machine elf.Machine

	root, path     string // where its debug file is looked for
	mapped         bool
	relocatable    bool
	id             []byte
	segments       []segment
	sections       []Section
	sectionNames   []byte
	symtab, dynsym symbolTable
	torn           error // why sections are missing

	// open is held for reading while data is in use. It is taken before the other locks.
	open   sync.RWMutex
	data   []byte
	others struct {
		sync.Mutex
		files []*File // which Close closes
	}

	debugFile func() *File // nil if there is none
	symbols   func() *symbolIndex
	frames    frameTables
	dwarf     struct {
		sync.Mutex
		*debugInfo
	}
}

// ErrNotELF is the error for a file in another format, or for a 32-bit machine.
var ErrNotELF = errors.New("it is not 64-bit, little-endian ELF")

// Open opens the file that a process knows as path. Its root directory is at
// root, which is empty for our own.
func Open(root, path string) (*File, error) {
	file, err := OpenRegular(filepath.Join(root, path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Map(file, root, path)
}

// Map is Open for a file that is open already. The caller still closes that.
func Map(file *os.File, root, path string) (*File, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() < headerSize {
		return nil, fmt.Errorf("%s: %w", path, ErrNotELF)
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, &os.PathError{Op: "mmap", Path: path, Err: err}
	}
	f := &File{data: data, mapped: true, root: root, path: path}
	err = errors.New("it was cut short while it was read")
	func() {
		defer f.leave(f.enter())
		err = f.readHeaders()
	}()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), f.Close())
	}
	return f, nil
}

// New reads a file that is in memory, and keeps data. In a relocatable object,
// the section headers must hold the addresses at which a JIT loaded them.
func New(data []byte) (*File, error) {
	f := &File{data: data}
	if err := f.readHeaders(); err != nil {
		return nil, err
	}
	return f, nil
}

// OwnVDSO returns the library that this kernel maps into every 64-bit process.
func OwnVDSO() (*File, error) {
	const vdsoAddress, maxSize = 33, 64 << 10 // AT_SYSINFO_EHDR
	vector, err := unix.Auxv()
	if err != nil {
		return nil, err
	}
	memory, err := os.Open("/proc/self/mem")
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	for _, pair := range vector {
		if pair[0] == vdsoAddress {
			image := make([]byte, maxSize)
			n, _ := memory.ReadAt(image, int64(pair[1])) // It ends early where nothing is mapped.
			return New(image[:n])
		}
	}
	return nil, errors.New("the kernel maps no vdso")
}

// OpenRegular opens a regular file at a path that another user controls. It looks
// first, as opening a device or a FIFO can have effects or block.
func OpenRegular(path string) (*os.File, error) {
	handle, err := os.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	if info, err := handle.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	// Without O_NONBLOCK, the file's owner could make us wait for a lease.
	file, err := os.OpenFile(fmt.Sprintf("/proc/self/fd/%d", handle.Fd()), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: errors.Unwrap(err)}
	}
	return file, nil
}

// Close frees the file and its debug files. What it returned stays valid, and
// later calls find nothing.
func (f *File) Close() (err error) {
	f.open.Lock()
	defer f.open.Unlock()
	for _, other := range f.others.files {
		err = errors.Join(err, other.Close())
	}
	if f.mapped {
		err = errors.Join(err, unix.Munmap(f.data))
	}
	f.data, f.mapped, f.others.files = nil, false, nil
	f.segments, f.sections, f.symtab, f.dynsym = nil, nil, symbolTable{}, symbolTable{}
	f.debugFile, f.symbols = func() *File { return nil }, func() *symbolIndex { return &symbolIndex{} }
	f.frames, f.dwarf.debugInfo = frameTables{}, nil
	return err
}

// enter and leave surround each use of data. Reading a mapped file faults once
// it is truncated, and the method then returns what it has, usually nothing.
func (f *File) enter() (panicked bool) {
	f.open.RLock()
	return debug.SetPanicOnFault(true)
}

func (f *File) leave(panicked bool) {
	debug.SetPanicOnFault(panicked)
	f.open.RUnlock()
	if cause := recover(); cause != nil {
		if _, fault := cause.(interface {
			runtime.Error
			Addr() uintptr
		}); !fault {
			panic(cause)
		}
	}
}

// BuildID returns the linker's hash of the file, or nil.
func (f *File) BuildID() []byte { return bytes.Clone(f.id) }
