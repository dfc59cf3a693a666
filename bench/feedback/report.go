package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/feedback"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/jitdump"
)

func report(dir string) {
	fmt.Println("| `perfspewd feedback` | table, ms | whole table, ms | JSON, ms |\n|---|---|---|---|")
	for _, shape := range [][2]int{{10, 10}, {10_000, 10}, {100_000, 1}, {1, 100_000}} {
		draft := must(bundle.Begin(filepath.Join(dir, "bundle")))
		fill(draft, shape[0], shape[1])
		b := must(draft.Commit())
		draft.Close()
		fmt.Printf("| %d methods of %d sites |", shape[0], shape[1])
		for _, flag := range []string{"--top=20", "--top=0", "--json"} {
			took := median(unix.CLOCK_MONOTONIC, 5, func() { check(exec.Command("build/perfspewd", "feedback", flag, b.Dir).Run()) })
			fmt.Printf(" %d |", took.Milliseconds())
		}
		fmt.Println()
	}
}

// fill writes the worst case: each site is a polymorphic call with a class
// profile and call counts, and each method has code. Up to 10,000 have samples.
func fill(b *bundle.Draft, methods, sites int) {
	const pid = 1
	slab := feedback.NewBuilder(make([]byte, 64<<20), 0)
	dump := jitdump.Header{Version: 1, Machine: wire.HostMachine(), PID: pid}.Append(nil)
	samples := &profile.Profile{Event: "cpu-clock", Unit: profile.Nanoseconds}
	for class := range feedback.Class(1000) {
		check(slab.NameClass(class+1, fmt.Sprint("com.example.shapes.Class", class)))
	}
	for i := range methods {
		def := feedback.Definition{Identity: feedback.Identity{Token: feedback.Token(i + 1)}, Name: fmt.Sprint("Module.method", i), File: "/src/module.dyn"}
		for offset := range uint32(sites) {
			def.Sites = append(def.Sites,
				feedback.Site{Kind: feedback.VirtualSite, Offset: offset, Line: offset + 1}, feedback.Site{Kind: feedback.CountedCall, Offset: offset, Line: offset + 1})
		}
		m := must(slab.AddMethod(def))
		for site := range sites {
			first := rand.IntN(997)
			for range 20 + rand.IntN(20) {
				class := 1 + first + rand.IntN(3)
				m.ClassSites[site].Record(feedback.Class(class))
				m.CallSites[site].Recent.Add(feedback.Token(1+class%methods), 1)
			}
		}
		load := jitdump.Load{PID: pid, TID: pid, Addr: uint64(i+1) << 12, Index: uint64(i), Name: "Opt: " + def.Name, Code: make([]byte, 512)}
		dump = load.Append(dump)
		check(slab.AddLoad(m, feedback.Load{Address: load.Addr, Size: 512}))
		if i < 10_000 {
			stack := samples.AddStack(samples.AddLocation("//anon", load.Addr, load.Name).ID)
			thread := samples.AddThread(profile.Thread{PID: pid})
			samples.AddSample(profile.Sample{Thread: thread, Stack: stack, Count: 1 + rand.Int64N(100), Value: 1})
		}
	}
	stem := filepath.Join(b.Path(bundle.JITDir), fmt.Sprint("jit-", pid))
	check(os.WriteFile(stem+feedback.Extension, slab.Bytes(), 0o600))
	check(os.WriteFile(stem+".dump", dump, 0o600))
	check(b.Write(bundle.ProfileFile, samples.WritePprof))
}
