package runtimes

import (
	"context"
	"os/exec"
	"time"
)

var erlang = Runtime{
	Name:     "erlang",
	Binaries: []string{"beam.smp"},
	Switch:   switchErlang,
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
