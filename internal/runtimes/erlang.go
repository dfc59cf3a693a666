package runtimes

import (
	"errors"
	"os/exec"
	"regexp"
)

var erlang = Runtime{
	Name:        "erlang",
	Binaries:    []string{"beam.smp"},
	Switch:      switchErlang,
	OwnSwitches: []string{"+JPperf"},
	Advise:      adviseErlang,

	Parse: forms(
		form{"/", regexp.MustCompile(`^\$?(?P<name>[\w.']+:\S+/\d+)(?:-CodeInfoPrologue)?$`), "BeamAsm"},
		form{"global::", regexp.MustCompile(`^\$?(?P<name>global::\w+)$`), "Stub"},
	),
	Compiler:  Work{Symbols: []string{"erts_prepare_loading", "BeamModuleAssembler::", "asmjit::"}},
	Collector: Work{Symbols: []string{"erts_garbage_collect", "garbage_collect"}},
}

func switchErlang(h *Host) Switch {
	if _, err := h.ask("erl", nil, "+JPperf", "false", "+V"); err != nil && !errors.Is(err, exec.ErrNotFound) {
		return Switch{Lack: "Erlang functions have no names, as the erl on the PATH was built without a JIT"}
	}
	return setting(before("ERL_AFLAGS", "+JPperf true", " "))
}

func adviseErlang(h *Host, gap Gap) string {
	return h.unswitched(gap, "Erlang code", "ERL_AFLAGS", "start erl with +JPperf true")
}
