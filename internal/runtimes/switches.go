package runtimes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Host is what the switches of one recording depend on, and what came of them.
type Host struct {
	Agent string // The JVM agent, if it is installed.
	// Dumps is the folder in which runtimes that can be told put their files, once SwitchOn has made it.
	Dumps string

	alone []string // The names of the runtimes that get no switch.
	job   job      // Empty for a process that we did not start.
	hooks string   // The folder of the hooks.
	lacks map[*Runtime]string
}

// NewHost looks at the machine. The runtimes named in alone will get no switch.
func NewHost(alone []string) *Host { return &Host{Agent: findAgent(), alone: alone} }

// Switchable returns the names of the runtimes that have a switch.
func Switchable() []string {
	var names []string
	for _, r := range All {
		if r.Switch != nil {
			names = append(names, r.Name)
		}
	}
	return names
}

// A Switch makes one runtime name its code. It never turns a JIT on or off.
type Switch struct {
	Env []Setting
	// Flags go before the command's own, if the command is this runtime.
	Flags []string
	// Lack says what the profile will lack and why, if the whole switch would do harm.
	Lack string
}

func setting(env ...Setting) Switch { return Switch{Env: env} }

// A Setting is one environment variable.
type Setting struct{ Variable, Value string }

// before puts a value ahead of the user's own, so that theirs wins.
func before(variable, value, separator string) Setting {
	if user := os.Getenv(variable); user != "" {
		value += separator + user
	}
	return Setting{variable, value}
}

// unlessSet keeps the user's own value.
func unlessSet(variable, value string) Setting {
	return Setting{variable, cmp.Or(os.Getenv(variable), value)}
}

// SwitchOn returns the command to run in place of argv, and the variables to add to
// its environment. The caller ends the recording with RemoveDumps.
func (h *Host) SwitchOn(argv []string) (command, env []string, err error) {
	if h.Dumps, err = os.MkdirTemp(filepath.Split(dumpsPrefix)); err != nil {
		return nil, nil, err
	}
	h.hooks, err = installHooks(h.Dumps)
	// The command may change its user.
	if err := errors.Join(err, os.Chmod(h.Dumps, os.ModeSticky|0o733)); err != nil {
		RemoveDumps(h.Dumps)
		return nil, nil, fmt.Errorf("cannot install the runtimes' hooks: %w", err)
	}
	h.job = readJob(argv)
	switches := make([]Switch, len(All))
	var asking sync.WaitGroup // Some switches run their runtime first.
	for i, r := range All {
		if r.Switch != nil && !slices.Contains(h.alone, r.Name) {
			asking.Go(func() { switches[i] = r.Switch(h) })
		}
	}
	asking.Wait()
	command, env, h.lacks = argv, []string{"PERFSPEW_DUMPS=" + h.Dumps}, map[*Runtime]string{}
	for i, s := range switches {
		for _, setting := range s.Env {
			env = append(env, setting.Variable+"="+setting.Value)
		}
		command, h.lacks[All[i]] = slices.Concat(command[:1], s.Flags, command[1:]), s.Lack
	}
	return command, env, nil
}

// Not in $TMPDIR, as most variables cannot hold a path with a space.
const dumpsPrefix = "/tmp/perfspewd-dumps-"

// RemoveDumps removes a Host's Dumps, which also tells the hooks of later processes to do nothing.
func RemoveDumps(dir string) {
	if strings.HasPrefix(dir, dumpsPrefix) && filepath.Dir(dir) == filepath.Dir(dumpsPrefix) {
		_ = os.RemoveAll(dir) // What is left in /tmp does no harm.
	}
}

// UserWantsFiles reports whether the command has a runtime write its map or dump
// by a switch of its own. Those files are then not ours to take away.
func (h *Host) UserWantsFiles() bool {
	return slices.ContainsFunc(All, func(r *Runtime) bool { return h.job.mentions(r.OwnSwitches...) })
}

// ask runs a runtime, to see whether it can take a switch. The program is the
// command if that has this name, and else the one on the PATH.
func (h *Host) ask(program string, env []string, args ...string) (string, error) {
	if h.job.runs(program) {
		program = h.job.argv[0]
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), env...), time.Second
	output, err := cmd.Output()
	return string(output), err
}

// noted reports whether a hook has left a file of this name in Dumps.
func (h *Host) noted(name string) bool {
	_, err := os.Lstat(filepath.Join(h.Dumps, name))
	return h.started() && err == nil
}

// started reports whether the processes are those of a command that got our switches.
func (h *Host) started() bool { return h.Dumps != "" }

// Advice says what the profile lacks of a runtime that ran, and how to get it, or returns "".
func (h *Host) Advice(r *Runtime, gap Gap) string {
	lack := h.lacks[r]
	if slices.Contains(h.alone, r.Name) {
		lack = fmt.Sprintf("the functions that %s ran have no names, because of --leave-alone", r.Name)
	}
	switch {
	case lack != "" && gap.Unnamed+gap.Bare >= worthAWord:
		return lack
	case lack != "", r.Advise == nil:
		return ""
	}
	return r.Advise(h, gap)
}

// unswitched is the usual advice for generated code without names. cure is what
// the user would give the runtime, and variable holds our own switch.
func (h *Host) unswitched(gap Gap, code, variable, cure string) string {
	switch {
	case gap.Unnamed < worthAWord:
		return ""
	case h.started() && variable != "":
		return fmt.Sprintf("%s has no names, most likely as %s did not reach it (env -i and sudo drop it); "+
			"pass the variable on, or %s", code, variable, cure)
	}
	return fmt.Sprintf("%s has no names; %s", code, cure)
}
