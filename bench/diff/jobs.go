package main

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/perfspewd/perfspewd/internal/testenv/programs"
)

//go:embed testdata
var inputs embed.FS

// A job is a real program, and the regressions to plant in it.
type job struct {
	programs.Program
	command []string
	build   []string // If any.
	plants  []plant
}

// A plant replaces each match of a pattern in one file. Each is sized to add about a tenth to its job.
type plant struct {
	kind, culprit       string // No culprit if no one function is to blame.
	file, pattern, with string
	// late marks those that were written after the judgement was settled.
	late bool
}

const (
	markedJS = "node_modules/marked/lib/marked.cjs"
	tscJS    = "node_modules/typescript/lib/tsc.js"
)

var (
	marked = job{Program: programs.Marked, command: []string{"node", "render.js", "1200"}, plants: []plant{
		{kind: "a slower line", culprit: "escape$1", file: markedJS, pattern: `function escape\$1\(html, encode\) \{\n`,
			with: "${0}    if (html.length % 3 > 0) html = html.split(' ').join(' ');\n"},
		{kind: "a slow helper", culprit: "codespan", file: markedJS,
			pattern: `let text = cap\[2\]\.replace\(/\\n/g, ' '\);`,
			with:    `let text = structuredClone(Array(45).fill(cap[2]))[0].replace(/\n/g, ' ');`},
		{kind: "waiting", file: "render.js", pattern: `for \(const page of pages\)`,
			with: "if (i % 100 === 0) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);\n    $0"},
		{kind: "a little everywhere", file: markedJS, pattern: `(?m)^    (?:[a-z]\w*)\((?:src|text|tokens)\b.*\) \{\n`,
			with: "${0}        for (let turn = 0, x = 1; turn < 5; turn++) globalThis.sink = x = x * 31 % 1009;\n"},
		{kind: "extra calls", late: true, culprit: "lex", file: markedJS,
			pattern: `        this\.blockTokens\(src, this\.tokens\);\n`,
			with:    "        new _Lexer({ ...this.options, tokenizer: null }).blockTokens(src.slice(0, src.length / 2));\n${0}"},
	}}
	tsc = job{Program: programs.TSC, command: []string{"node", "node_modules/typescript/bin/tsc", "--noEmit",
		"--strict",
		"--lib", "es2022", "node_modules/typescript/lib/typescript.d.ts"}, plants: []plant{
		{kind: "allocation", culprit: "declareSymbol", file: tscJS, pattern: `  function declareSymbol\(.*\n`,
			with: "${0}    for (let i = 0; i < 22; i++) globalThis.sink = new Array(400).fill(node);\n"},
		{kind: "extra calls", late: true, culprit: "bindSourceFile", file: tscJS,
			pattern: `(?m)^function bindSourceFile\(.*\n`,
			with:    "${0}  for (let i = 0; i < 4; i++) createSourceFile(file.fileName, file.text, 99);\n"},
		{kind: "a slow helper", late: true, culprit: "checkPropertySignature", file: tscJS,
			pattern: `  function checkPropertySignature\(.*\n`,
			with:    "${0}    globalThis.sink = /\\w+@\\w+\\.com/.test(getSourceFileOfNode(node).text.slice(0, 15000));\n"},
	}}
	h2 = job{Program: programs.H2, build: []string{"javac", "Rules.java"},
		command: []string{"java", "-cp", programs.H2Jar + ":.", "org.h2.tools.RunScript", "-url", "jdbc:h2:mem:x",
			"-script", "rules.sql"},
		plants: []plant{
			{kind: "a slower line", culprit: "Rules.customer", file: "Rules.java", pattern: `        return \(int\)`,
				with: "        for (long i = 1, x = id; i < 2400; i++) if ((x = (x * 31 + 7) % (i + 1000)) == -1) kept = x;\n${0}"},
			{kind: "allocation", late: true, culprit: "Rules.note", file: "Rules.java",
				pattern: `        return "order "`,
				with:    "        kept = new byte[36000];\n${0}"},
			{kind: "waiting", late: true, file: "Rules.java", pattern: `        return "order "`,
				with: "        if (id % 1000 == 0) java.util.concurrent.locks.LockSupport.parkNanos(5_000_000);\n${0}"},
			{kind: "a little everywhere", late: true, file: "rules.sql", pattern: `30000`, with: "35000"},
		}}

	jobs = []job{marked, tsc, h2}
)

// install puts the job into dir, with a plant unless that is empty.
func (j job) install(dir string, p plant) error {
	own, err := fs.Sub(inputs, "testdata")
	if err != nil {
		return err
	}
	if err := errors.Join(j.Install(dir), os.CopyFS(dir, own)); err != nil {
		return err
	}
	os.Remove(filepath.Join(dir, markedJS+".map")) // It does not fit a file with a plant.
	if p.file != "" {
		path := filepath.Join(dir, p.file)
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		pattern := regexp.MustCompile(p.pattern)
		if !pattern.Match(text) {
			return fmt.Errorf("%s has no %s", p.file, p.pattern)
		}
		if err := os.WriteFile(path, pattern.ReplaceAll(text, []byte(p.with)), 0o644); err != nil {
			return err
		}
	}
	if j.build != nil {
		_, err = run(dir, j.build...)
	}
	return err
}
