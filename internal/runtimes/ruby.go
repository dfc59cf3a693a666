package runtimes

import (
	"regexp"
	"strings"
)

var ruby = Runtime{
	Name:        "ruby",
	Binaries:    []string{"ruby", "ruby[0-9]*", "libruby*"},
	Switch:      switchRuby,
	OwnSwitches: []string{"--yjit-perf", "--zjit-perf"},
	Advise:      adviseRuby,

	Parse: forms(
		form{"[JIT] ", regexp.MustCompile(`^\[JIT\] (?P<name>[^@]+)(?:@(?P<file>.*):(?P<line>\d+))?$`), "YJIT"},
		form{"zjit:", zjitName, "ZJIT"},
		form{"ZJIT:", zjitName, "ZJIT"},
	),
	Judge:  judgeRuby,
	Opaque: []string{"vm_exec_core"},
	Glue:   []string{"vm_call", "vm_sendish", "vm_invoke", "rb_vm_"},
	Compiler: Work{Symbols: []string{"yjit::codegen::", "yjit::core::gen_", "yjit::core::branch_stub_hit",
		"rb_yjit_compile",
		"zjit::codegen::", "rb_zjit_compile", "pm_parse", "pm_iseq_compile", "rb_iseq_compile"}},
	Collector: Work{Symbols: []string{"gc_start", "gc_mark", "gc_sweep", "gc_continue", "garbage_collect"}},
}

func switchRuby(h *Host) Switch { return setting(before("RUBYOPT", "-r"+h.hooks+"/perf.rb", " ")) }

func adviseRuby(h *Host, gap Gap) string {
	if gap.Bare >= worthAWord && gap.Bare > gap.Unnamed {
		return "Ruby names only the methods that its JIT has compiled; run Ruby 3.3 or later with --yjit-perf"
	}
	// The hook also leaves some command lines alone, so the variable is not the only cause.
	return h.unswitched(gap, "Ruby's compiled code", "", "start Ruby 3.3 or later with --yjit-perf or --zjit-perf")
}

var zjitName = regexp.MustCompile(`^(?i:zjit)::? ?(?P<name>[^@]+)(?:@(?P<file>.*):(?P<line>\d+))?$`)

func judgeRuby(n Name) Role {
	if role, ok := installed(n.File, "gems"); ok && strings.HasSuffix(n.File, ".rb") {
		return role
	}
	return libraryIf(strings.HasPrefix(n.File, "<internal:") || strings.Contains(n.File, "/lib/ruby/"))
}
