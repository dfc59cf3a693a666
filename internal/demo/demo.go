// Package demo profiles a small JIT with a private daemon and stock perf.
package demo

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/perfspewd/perfspewd/internal/daemon"
	"github.com/perfspewd/perfspewd/internal/demo/program"
	"github.com/perfspewd/perfspewd/internal/text"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// Options configure Run.
type Options struct {
	// Dir is an absolute path. The files stay there for the user to look at.
	Dir string
	// Duration is how long the JIT runs in each recording.
	Duration time.Duration
}

type demo struct {
	Options
	out    io.Writer
	daemon *daemon.Private
	jit    []string // the command that runs JIT
}

// Run runs the JIT and prints its profile or, without perf, the files written.
func Run(out io.Writer, options Options) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	d := demo{Options: options, out: out, jit: []string{self, "demo", "--jit", "--duration", options.Duration.String(), "-o", options.Dir}}
	if d.daemon, err = daemon.StartPrivate(daemon.Options{Dir: d.Dir, Mode: wire.ModeSrc}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.daemon.Remove()) }()

	fmt.Fprintf(out, "A small JIT compiles %s to %s code, and tells a private daemon about it.\n", program.File, runtime.GOARCH)
	if problem := perfProblem(d.Dir); problem != "" {
		return d.showFiles(problem)
	}
	return d.showProfile()
}

func (d *demo) showProfile() error {
	fmt.Fprintln(d.out, "Stock perf records it: perf record -k mono, then perf inject --jit.")
	source, samples, err := d.profile("source")
	if err != nil {
		return err
	}
	printTable(d.out, fmt.Sprintf("By function (%d samples)", len(samples)), samples, func(s sample) string { return s.function })
	label, err := lineLabels(d.Dir, program.File)
	if err != nil {
		return err
	}
	printTable(d.out, "By line", samples, label)

	// A dump has one line table for each function, so IR takes a second run.
	if err := (daemon.Control{Socket: d.daemon.Socket()}).Set(daemon.Setting{Mode: wire.ModeIROps}); err != nil {
		return err
	}
	ir, samples, err := d.profile("ir")
	if err != nil {
		return err
	}
	if label, err = lineLabels(filepath.Dir(d.files()[0]), samples[0].file); err != nil {
		return err
	}
	printTable(d.out, "By IR instruction (a second run, after `perfspewd mode ir-ops`)", samples, label)

	fmt.Fprintf(d.out, `
See the source, or the IR, beside the machine code:
  perf annotate --stdio -i %s
  perf annotate --stdio -i %s

Profile a program of your own (Java, node, Python, .NET, Erlang, Ruby, PHP):
  %s record -- java Main.java
`, text.ShellWord(source), text.ShellWord(ir), text.ShellWord(os.Args[0]))
	return nil
}

// profile records one run of the JIT, and returns the injected recording's path.
func (d *demo) profile(name string) (string, []sample, error) {
	raw, injected := filepath.Join(d.Dir, name+".data"), filepath.Join(d.Dir, name+".jit.data")
	if err := d.runJIT(append([]string{"perf"}, recordArgs(raw, d.jit...)...)); err != nil {
		return "", nil, err
	}
	if _, err := run(exec.Command("perf", "inject", "--jit", "-i", raw, "-o", injected)); err != nil {
		return "", nil, err
	}
	samples, err := readSamples(injected, filepath.Dir(d.files()[0]))
	return injected, samples, err
}

func (d *demo) runJIT(command []string) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), d.daemon.Variable())
	before := d.daemon.Status().Totals.Producers
	if _, err := run(cmd); err != nil {
		return err
	}
	if err := d.daemon.Flush(); err != nil {
		return err
	}
	if d.daemon.Status().Totals.Producers == before || len(d.files()) == 0 {
		return fmt.Errorf("the daemon wrote nothing for the JIT in %s", d.Dir)
	}
	return nil
}

// files returns the files of the JIT's last run, starting with the dump.
func (d *demo) files() []string {
	producers := d.daemon.Status().Producers
	return producers[len(producers)-1].Files
}

func (d *demo) showFiles(problem string) error {
	if err := d.runJIT(d.jit); err != nil {
		return err
	}
	fmt.Fprintln(d.out, "\nThe daemon wrote:")
	var perfMap []byte
	for _, file := range d.files() {
		content, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		fmt.Fprintf(d.out, "  %5d bytes  %s\n", len(content), file)
		if filepath.Ext(file) == ".map" {
			perfMap = content
		}
	}
	fmt.Fprintf(d.out, "\nThe perf map names the code:\n%s\nSee the dump's code and lines:\n  %s dump %s\n", indent(string(perfMap)), text.ShellWord(os.Args[0]), text.ShellWord(d.files()[0]))
	cause, cure, _ := strings.Cut(problem, "\n")
	fmt.Fprintf(d.out, "\nThere is no profile, because %s\n%s", cause, indent(cure))
	return nil
}

func indent(lines string) string {
	return "  " + strings.ReplaceAll(strings.TrimSpace(lines), "\n", "\n  ") + "\n"
}
