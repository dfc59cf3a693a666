//go:build runtimes

package record_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/testenv"
)

func TestCondaNoHarm(t *testing.T) {
	const deno, ruby = `deno eval 'console.log([...Deno.readDirSync(".")].length)'`, `ruby --yjit -e "p Dir.children(%q(.)).sort"`
	const bun = `bun --print 'require("fs").readdirSync(".").length'`
	for program, cases := range map[string][]harmCase{
		"node18/bin/node": nodeCases,
		"nodejs/bin/node": append(slices.Clip(nodeCases), harmCase{name: "permissions",
			command: "node --permission -p 1"}),
		"python312/bin/python3": pythonCases,
		"python313/bin/python3": pythonCases,
		"python/bin/python3":    pythonCases,
		"openjdk8/bin/java":     javaCases,
		"openjdk/bin/java": append(slices.Clip(javaCases), archiveCase, harmCase{name: "java keeps an archive",
			setup:   jar,
			command: "java -XX:+AutoCreateSharedArchive -XX:SharedArchiveFile=list.jsa -Xlog:disable -jar list.jar"}),
		"ruby/bin/ruby": {
			{name: "ruby", command: ruby},
			{name: "a library loads once", setup: `echo 'File.write("log", "x", mode: "a")' >once.rb`,
				command: "ruby --yjit -r./once -e 'p 1'", after: "cat log"},
			{name: "ruby outlives record", command: outlive(ruby), after: awaitOutliver},
		},
		"deno/bin/deno": {
			{name: "deno", command: deno},
			{name: "deno in a read-only folder", command: deno, readOnly: true},
			{name: "deno without permissions", setup: "echo 'console.log(1)' >one.ts", command: "deno run one.ts"},
			{name: "deno outlives record", command: outlive(`deno eval -p 1`), after: awaitOutliver},
		},
		"bun/bin/bun": {
			{name: "bun", command: bun},
			{name: "bun in a read-only folder", command: bun, readOnly: true},
			{name: "bun without a folder for its dump", command: bun, env: "TMPDIR=/nonexistent "},
		},
		"dotnet/lib/dotnet/dotnet": {
			{name: "dotnet",
				command: `env DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 sh -c 'dotnet "$(dirname "$(command -v dotnet)")"/sdk/*/Roslyn/bincore/csc.dll -version; ls'`},
		},
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			checkNoHarm(t, filepath.Dir(conda(t, program)), cases...)
		})
	}
}

// The loader and the libraries of glibc 2.17 run a real JVM.
func TestCondaAgentOnOldGlibc(t *testing.T) {
	j := newJob(t).withAgent().asPlainUser()
	loaders, _ := filepath.Glob(filepath.Join(os.Getenv("PERFSPEW_RUNTIMES"), "glibc/*/sysroot/lib64/ld-2.17.so"))
	if len(loaders) == 0 {
		testenv.Missing(t, "glibc 2.17; `make test-runtimes` installs it")
	}
	// The launcher finds its JDK through its own path, so a copy gets the other loader.
	jdk := filepath.Dir(filepath.Dir(conda(t, "openjdk8/bin/java")))
	j.output("sh", "-ec", `mkdir bin; cp "$0/bin/java" bin; ln -s "$0/lib" "$0/jre" .; "$0/bin/javac" Hot.java`, jdk)
	j.output(conda(t, "glibc/bin/patchelf"), "--set-interpreter", loaders[0], "--force-rpath",
		"--set-rpath", filepath.Dir(loaders[0])+":"+jdk+"/lib:"+jdk+"/jre/lib/amd64/jli", "bin/java")
	_, stderr := j.record(0, "bin/java", "Hot", "0")
	testenv.Contains(t, stderr, "-agentpath:")
	testenv.Contains(t, j.read("out/stacks.folded"), "Hot.mix")
	if !slices.ContainsFunc(j.profile().Locations, func(l *profile.Location) bool { return filepath.Base(l.Object) == "libc-2.17.so" }) {
		t.Error("the JVM ran on another C library")
	}
}

func TestCondaNodeInANoexecFolder(t *testing.T) {
	testenv.NeedRoot(t)
	j := newJob(t)
	const script = `mkdir sub && mount -t tmpfs -o noexec none sub && cd sub && perfspewd record -o ../out "$0" ../hot.js && ls`
	if stdout := j.output("unshare", "--mount", "sh", "-c", script, conda(t, "nodejs/bin/node")); stdout != "started\n" {
		t.Errorf("node and ls print %q", stdout)
	}
	j.checkNamed("hot")
}
