package runtimes

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A job is what can be seen of a command before it runs.
type job struct {
	argv []string
	// text has the command line, and the scripts and option files that they lead to.
	text string
}

func readJob(argv []string) job {
	parts := []string{strings.Join(argv, " ")}
	program, _ := exec.LookPath(argv[0])
	words := strings.Fields(parts[0])
	for _, word := range append(words, program) {
		if name, ok := strings.CutPrefix(word, "@"); ok {
			parts = append(parts, string(smallFile(name)))
		} else if text := smallFile(word); bytes.HasPrefix(text, []byte("#!")) || strings.HasSuffix(word, ".sh") {
			parts = append(parts, string(text))
		}
	}
	parts = append(parts, string(smallFile(".mvn/jvm.config")))
	var project struct{ Scripts map[string]string }
	_ = json.Unmarshal(smallFile("package.json"), &project) // Most folders have none.
	for _, word := range words {
		parts = append(parts, project.Scripts["pre"+word], project.Scripts[word], project.Scripts["post"+word])
	}
	return job{argv, strings.Join(parts, "\n")}
}

// smallFile never opens a pipe or a device, whose input is the command's.
func smallFile(path string) []byte {
	const most = 64 << 10
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > most {
		return nil
	}
	text, _ := os.ReadFile(path)
	return text
}

// runs reports whether the command itself is this program.
func (j job) runs(program string) bool { return len(j.argv) > 0 && filepath.Base(j.argv[0]) == program }

// mentions also looks at the environment.
func (j job) mentions(words ...string) bool {
	text := j.text + "\n" + strings.Join(os.Environ(), "\n")
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

// passes reports whether some line runs the program with the flag.
func (j job) passes(program, flag string) bool {
	for line := range strings.Lines(j.text) {
		words := shellWords(line)
		at := slices.IndexFunc(words, func(word string) bool { return filepath.Base(word) == program })
		if at >= 0 && slices.Contains(words[at:], flag) {
			return true
		}
	}
	return false
}

// folders returns the working directory, and those that the job is seen to change to.
func (j job) folders() []string {
	folders, words := []string{"."}, shellWords(j.text)
	for i, word := range words {
		if i > 0 && (words[i-1] == "cd" || words[i-1] == "pushd") {
			if info, err := os.Stat(word); err == nil && info.IsDir() {
				folders = append(folders, word)
			}
		}
	}
	return folders
}

func shellWords(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n\"';&|()=", r) })
}
