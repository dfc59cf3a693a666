// Package programs sets up real programs, which others wrote, for tests and
// benchmarks to record. Each job takes a few seconds of CPU.
package programs

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

//go:embed testdata
var inputs embed.FS

// H2Jar is where Debian's libh2-java puts the database.
const H2Jar = "/usr/share/java/h2.jar"

// Program is a job, and what it needs.
type Program struct {
	Name string
	// Command runs in the folder that Install filled, and writes nothing there.
	Command  []string
	packages []string // From npm.
}

// The programs.
var (
	// H2 fills, indexes and joins a table.
	H2 = Program{Name: "h2", Command: []string{
		"java", "-cp", H2Jar, "org.h2.tools.RunScript", "-url", "jdbc:h2:mem:x", "-script", "orders.sql"}}
	// TSC checks the declarations of its own API and of the DOM.
	TSC = Program{Name: "tsc", packages: []string{"typescript"}, Command: []string{
		"node", "node_modules/typescript/bin/tsc", "--noEmit", "--strict", "--target", "es2022",
		"node_modules/typescript/lib/typescript.d.ts"}}
	// Marked renders Markdown with node_modules/marked/lib/marked.cjs. The last word is the number of rounds.
	Marked = Program{Name: "marked", packages: []string{"marked", "typescript"}, Command: []string{
		"node", "render.js", "3000"}}
)

// Install copies the program and its input into dir. The copies may be changed,
// and any user may read them, which the cache in a home folder does not allow.
func (p Program) Install(dir string) error {
	files, err := fs.Sub(inputs, "testdata")
	if err != nil {
		return err
	}
	if err := os.CopyFS(dir, files); err != nil || p.packages == nil {
		return err
	}
	_, source, _, _ := runtime.Caller(0)
	find := exec.Command("make", "-s", "--no-print-directory", "-C", filepath.Join(source, "../../../.."),
		"node-modules")
	find.Stderr = os.Stderr
	modules, err := find.Output()
	if err != nil {
		return fmt.Errorf("installing %s: %w", p.Name, err)
	}
	for _, name := range p.packages {
		from := filepath.Join(strings.TrimSpace(string(modules)), name)
		if err := os.CopyFS(filepath.Join(dir, "node_modules", name), os.DirFS(from)); err != nil {
			return err
		}
	}
	return nil
}
