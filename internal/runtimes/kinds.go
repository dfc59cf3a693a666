package runtimes

import (
	"path"
	"slices"
	"strings"
)

// Kind says whose a function is, or what a sample's time went to.
type Kind uint8

// The kinds.
const (
	Program   Kind = iota
	Library        // A dependency, or the language's standard library.
	Compiler       // The runtime's compilers, with its parser and its deoptimizer.
	Collector      // Its garbage collector.
	Helper         // Its interpreter, builtins, stubs and the rest, and the C library.
	Kernel
	Unnamed // Generated code that nothing names.

	NumKinds = int(Unnamed) + 1
)

func (k Kind) String() string {
	return [NumKinds]string{"program", "libraries", "compiler", "collector", "interpreter and helpers", "kernel",
		"unnamed"}[k]
}

// A Role is the part that a function plays in a profile.
type Role struct {
	Kind Kind
	// Package is the installed package that holds a Library function. It is
	// empty for a standard library, which is never itself the program.
	Package string
	// Opaque marks a Helper that stands for a function whose name is not known,
	// so that its time is not its caller's.
	Opaque bool
	// Glue marks a Helper that only leads to another.
	Glue bool
}

// systemLibraries serve every program, as a runtime's helpers do.
var systemLibraries = []string{
	"[[]v*", "ld-*", "libc.so*", "libc-[0-9]*", "libm.so*", "libpthread*", "libdl[.-]*", "librt[.-]*", "libgcc_s.*",
	"libstdc++.*", "libc++*", "libjemalloc*", "libtcmalloc*", "libmimalloc*",
}

// NativeRoles returns what tells the role of each function of a binary, by its demangled name.
func NativeRoles(object string) func(symbol string) Role {
	base := path.Base(object)
	for _, r := range All {
		if matches(r.Binaries, base) || matches(r.Parts, base) {
			return r.nativeRole
		}
	}
	switch {
	case matches(systemLibraries, base), strings.Contains(object, "/lib-dynload/"):
		return func(string) Role { return Role{Kind: Helper} }
	case strings.HasSuffix(base, ".so"), strings.Contains(base, ".so."), strings.HasSuffix(base, ".node"):
		return func(symbol string) Role { return compiledRole(symbol, Library) }
	}
	return func(symbol string) Role { return compiledRole(symbol, Program) }
}

func (r *Runtime) nativeRole(symbol string) Role {
	switch {
	case hasPrefix(symbol, r.Compiler.Symbols):
		return Role{Kind: Compiler}
	case hasPrefix(symbol, r.Collector.Symbols):
		return Role{Kind: Collector}
	}
	return Role{Kind: Helper, Opaque: hasPrefix(symbol, r.Opaque), Glue: symbol == "" || isGlue(symbol)}
}

// compiledRole picks out what C++, Rust, Go and LLVM's JITs link into a binary.
func compiledRole(symbol string, others Kind) Role {
	switch {
	case hasPrefix(symbol, []string{"runtime.gcBgMarkWorker", "runtime.gcDrain", "runtime.gcAssist",
		"runtime.bgsweep"}):
		return Role{Kind: Collector}
	case hasPrefix(symbol, []string{"llvm::orc::", "llvm::MCJIT::generateCode", "llvm::MCJIT::emitObject"}) &&
		!strings.Contains(symbol, "::runAs"):
		return Role{Kind: Compiler}
	case symbol == "_start", strings.HasPrefix(symbol, "runtime."), strings.HasSuffix(symbol, "@plt"):
		return Role{Kind: Helper}
	case hasPrefix(symbol, []string{"std::", "__gnu_cxx::", "core::", "alloc::"}):
		return Role{Kind: Library}
	}
	return Role{Kind: others}
}

func isGlue(function string) bool {
	return slices.ContainsFunc(All, func(r *Runtime) bool { return hasPrefix(function, r.Glue) })
}

// ThreadKind returns Compiler or Collector for a thread that does nothing else, and Helper for any other.
func ThreadKind(thread string) Kind {
	for _, r := range All {
		switch {
		case hasPrefix(thread, r.Compiler.Threads):
			return Compiler
		case hasPrefix(thread, r.Collector.Threads):
			return Collector
		}
	}
	return Helper
}

// Work is how a runtime's compiler or collector is known, by the starts of names.
type Work struct {
	// Symbols are native functions. What they call is part of the work too.
	Symbols []string
	// Threads have at most the 15 bytes that the kernel keeps.
	Threads []string
}

func hasPrefix(s string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

// installed returns the role of a file that lies under one of a package manager's folders.
func installed(file string, folders ...string) (Role, bool) {
	for _, folder := range folders {
		if at := strings.LastIndex("/"+file, "/"+folder+"/"); at >= 0 {
			name, rest, _ := strings.Cut(file[at+len(folder)+1:], "/")
			if strings.HasPrefix(name, "@") { // npm's scopes.
				inner, _, _ := strings.Cut(rest, "/")
				name += "/" + inner
			}
			return Role{Kind: Library, Package: name}, true
		}
	}
	return Role{}, false
}

// libraryIf is the role of a standard library's function if is, and else the program's.
func libraryIf(is bool) Role {
	if is {
		return Role{Kind: Library}
	}
	return Role{}
}
