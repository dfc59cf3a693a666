package runtimes

import (
	"context"
	"os/exec"
	"regexp"
	"time"
)

var erlang = Runtime{
	Name:     "erlang",
	Binaries: []string{"beam.smp"},
	Switch:   switchErlang,

	Parse: forms(
		form{"/", regexp.MustCompile(`^\$?(?P<name>[\w.']+:\S+/\d+)(?:-CodeInfoPrologue)?$`), "BeamAsm"},
		form{"global::", regexp.MustCompile(`^\$?(?P<name>global::\w+)$`), "Stub"},
	),
	Compiler:  Work{Symbols: []string{"erts_prepare_loading", "BeamModuleAssembler::", "asmjit::"}},
	Collector: Work{Symbols: []string{"erts_garbage_collect", "garbage_collect"}},
}

func switchErlang(*Host) []Setting {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	// One that was built without a JIT would refuse to start.
	if erl := exec.CommandContext(ctx, "erl", "+JPperf", "false", "+V"); erl.Err == nil && erl.Run() != nil {
		return nil
	}
	return []Setting{before("ERL_AFLAGS", "+JPperf true", " ")}
}
