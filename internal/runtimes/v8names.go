package runtimes

import (
	"strings"

	v8 "github.com/perfspewd/perfspewd/internal/runtimes/v8"
)

// What node and Deno share.
var (
	v8Compiler = Work{Symbols: append(inV8("compiler::", "maglev::", "baseline::", "Compiler::", "Runtime_Compile",
		"Parser", "PreParser", "Scanner", "parsing::", "interpreter::BytecodeGenerator",
		"interpreter::BytecodeArrayBuilder",
		"OptimizingCompile", "OptimizedCompilationJob", "BackgroundCompileTask", "Deoptimizer::", "RegExpCompiler",
		"RegExpImpl::Compile", "wasm::WasmCompilationUnit", "wasm::ExecuteLiftoffCompilation"), "v8::ScriptCompiler::")}
	v8Collector = Work{Symbols: append(inV8("Heap::CollectGarbage", "Heap::PerformGarbageCollection", "Heap::Scavenge",
		"Scavenge", "MarkCompactCollector", "MinorMark", "ConcurrentMarking", "IncrementalMarking::Step",
		"IncrementalMarking::Start", "IncrementalMarkingJob", "MarkingVisitor", "Sweeper::",
		"ArrayBufferSweeper::Sweep",
		"Evacuat", "PageEvacuationJob", "PointersUpdatingJob", "MemoryAllocator::Unmapper"), "cppgc::internal::Marker")}
	v8Glue = []string{
		"Builtins_CEntry", "Builtins_AdaptorWith", "Builtins_Call", "Builtins_Construct",
		"Builtins_JSBuiltinsConstruct",
		"CEntry_", "AdaptorWith", "CallApi", "CallFunction_", "Call_Receiver", "JSBuiltinsConstruct",
	}
)

const v8Trampoline = "InterpreterEntryTrampoline"

func inV8(names ...string) []string {
	for i, name := range names {
		names[i] = "v8::internal::" + name
	}
	return names
}

// parseV8 reads "JS:*NAME FILE:LINE:COLUMN", and the names of V8's own code.
func parseV8(symbol string) (Name, bool) {
	end := strings.IndexAny(symbol, ":.")
	if end < 0 {
		return Name{}, false
	}
	switch tag, rest := symbol[:end], symbol[end+1:]; tag {
	case "Builtin", "BytecodeHandler", "Handler", "Stub", "RegExp":
		n := Name{Tier: tag, Function: strings.TrimPrefix(rest, " ")}
		n.Opaque = n.Function == v8Trampoline
		return n, n.Function != ""
	case "JS", "LazyCompile", "Function", "InterpretedFunction", "Eval", "Script":
		// With a space and a parenthesis, it is a client's tier that has one of these names.
		if symbol[end] != ':' || strings.HasSuffix(rest, ")") {
			break
		}
		if n, ok := parseWasm(rest); ok {
			return n, true
		}
		s, ok := v8.ParseSymbol(symbol)
		return Name{Tier: s.Tier, Function: s.Name, File: s.Script, Line: s.Line, Column: s.Column}, ok
	}
	return Name{}, false
}

// parseWasm reads "NAME-INDEX-TIER".
func parseWasm(s string) (Name, bool) {
	for suffix, tier := range map[string]string{"-liftoff": "Liftoff", "-turbofan": "TurboFan"} {
		if rest, ok := strings.CutSuffix(s, suffix); ok {
			name, ok := strings.CutSuffix(strings.TrimRight(rest, "0123456789"), "-")
			return Name{Tier: tier, Function: name}, ok
		}
	}
	return Name{}, false
}

func judgeJS(n Name) Role {
	if role, ok := installed(n.File, "node_modules"); ok {
		return role
	}
	if hasPrefix(n.File, []string{"node:internal/modules/", "node:internal/main/"}) {
		return Role{Kind: Helper} // The loader.
	}
	return libraryIf(hasPrefix(n.File, []string{"node:", "ext:", "bun:"}))
}
