package runtimes

import (
	"cmp"
	"embed"
	"io/fs"
	"os"
	"path/filepath"
)

// hooks are the files that some runtimes' switches point at.
//
//go:embed hooks
var hooks embed.FS

// A Host is what the switches of one recording depend on.
type Host struct {
	Agent string // The JVM agent, if it is installed.
	hooks string // The folder of the hooks.
}

// NewHost looks at the machine.
func NewHost() *Host { return &Host{Agent: findAgent()} }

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

// SwitchOn puts the hooks in dir, and returns the variables to add to our own environment.
func (h *Host) SwitchOn(dir string) ([]string, error) {
	h.hooks = filepath.Join(dir, "hooks")
	if err := installHooks(dir); err != nil {
		return nil, err
	}
	var env []string
	for _, r := range All {
		if r.Switch == nil {
			continue
		}
		for _, s := range r.Switch(h) {
			env = append(env, s.Variable+"="+s.Value)
		}
	}
	return env, nil
}

// installHooks lets any user read them: the command may change its user, and
// fails if a hook is closed to it.
func installHooks(dir string) error {
	if err := os.CopyFS(dir, hooks); err != nil {
		return err
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return cmp.Or(err, os.Chmod(path, 0o755))
	})
}
