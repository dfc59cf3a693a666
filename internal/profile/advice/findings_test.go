package advice

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/perfspewd/perfspewd/feedback"
	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/jitdump"
)

type fixture struct {
	*feedback.Builder
	t    testing.TB
	dump *[]byte
}

func newFixture(t testing.TB) fixture {
	dump := jitdump.Header{Version: 1, Machine: elf.EM_X86_64}.Append(nil)
	return fixture{feedback.NewBuilder(make([]byte, 1<<16), 0), t, &dump}
}

// load puts code in the dump and, unless m is nil, ties it to m. All code is at
// one address, so only the times tell the loads apart.
func (f fixture) load(m *feedback.Method, name string) {
	time := uint64(len(*f.dump))
	*f.dump = (&jitdump.Load{Timestamp: time, TID: 1, Addr: 0x1000, Name: name, Code: make([]byte, 16)}).Append(*f.dump)
	if m != nil {
		testenv.Check(f.t, f.AddLoad(m, feedback.Load{Address: 0x1000, Size: 16, Time: time + 1}))
	}
}

// method adds a method whose site at offset n is on line n, and whose code is "Opt: NAME".
func (f fixture) method(name string, sites ...feedback.Site) *feedback.Method {
	for i := range sites {
		sites[i].Line = sites[i].Offset
	}
	m, err := f.AddMethod(feedback.Definition{
		Identity: feedback.Identity{Token: feedback.Token(len(f.Methods) + 1)}, Name: name, File: "/src/a.dyn", Instructions: 9, Sites: sites,
	})
	testenv.Check(f.t, err)
	f.load(m, "Opt: "+name)
	f.load(nil, "Stub")
	return m
}

func (f fixture) see(site *feedback.ClassSite, names ...string) {
	for _, name := range names {
		testenv.Check(f.t, f.NameClass(feedback.ClassOf(name), name))
		site.Record(feedback.ClassOf(name))
	}
}

func (f fixture) save(dir string, pid int) {
	testenv.Check(f.t, os.MkdirAll(dir, 0o755))
	testenv.Check(f.t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("jit-%d.feedback", pid)), f.Bytes(), 0o644))
	testenv.Check(f.t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("jit-%d.dump", pid)), *f.dump, 0o644))
}

func addSamples(p *profile.Profile, pid int, symbol string, count int64) {
	stack := p.AddStack(p.AddLocation("//anon", 0, symbol).ID)
	p.AddSample(profile.Sample{Thread: p.AddThread(profile.Thread{PID: pid}), Count: count, Stack: stack})
}

func load(t testing.TB, dir string, p *profile.Profile) *Report {
	t.Helper()
	r, err := Load(dir, p)
	testenv.Check(t, err)
	return r
}

func table(t testing.TB, r *Report) string {
	var out strings.Builder
	testenv.Check(t, r.WriteTable(&out))
	return out.String()
}

func everyKind(t testing.TB) fixture {
	f := newFixture(t)
	testenv.Check(t, f.NameType(1, "Int"))
	testenv.Check(t, f.NameType(2, "Float"))
	site := func(kind feedback.SiteKind, offset uint32) feedback.Site {
		return feedback.Site{Kind: kind, Offset: offset, Operands: 2}
	}

	blocks := f.method("blocks")
	for _, counts := range [][]uint64{{1000, 500, 499, 10, 9, 0}, {10, 5}, {0, 0}} {
		var sites []feedback.Site
		for i := range counts {
			sites = append(sites, site(feedback.BlockSite, uint32(i+1)))
		}
		blocks = f.method(blocks.Name, sites...)
		for i, count := range counts {
			blocks.Blocks[i].Count = count
		}
	}

	m := f.method("total",
		site(feedback.VirtualSite, 1), site(feedback.CountedCall, 1), site(feedback.VirtualSite, 2), site(feedback.InterfaceSite, 3),
		site(feedback.VirtualSite, 4), site(feedback.CountedCall, 5), site(feedback.CountedCall, 6),
		site(feedback.OperandSite, 7), site(feedback.OperandSite, 8))
	area := f.method("Circle.area")
	m.Ticks = 5
	f.see(m.ClassSiteAt(1), slices.Repeat([]string{"Circle"}, 8)...)
	m.CallSiteAt(1).Recent.Add(77, 10)
	m.CallSiteAt(1).Earlier.Add(area.Token, 90)
	f.see(m.ClassSiteAt(2), "A", "B", "C", "D")
	f.see(m.ClassSiteAt(3), "A", "B", "C", "D")
	m.CallSiteAt(5).Recent.Add(area.Token, 97)
	m.CallSiteAt(6).Recent.Add(area.Token, 2)
	m.CallSiteAt(6).Recent.Add(0, 1)
	for i, seen := range []feedback.Type{1, 3, 1, 2} {
		m.Operands[i].Record(seen)
	}
	return f
}

func TestTable(t *testing.T) {
	dir, profile := t.TempDir(), new(profile.Profile)
	everyKind(t).save(dir, 7)
	addSamples(profile, 7, "Opt: total", 30)
	addSamples(profile, 7, "main", 10)
	want := `total: 30 samples, 75.0%
  polymorphic     a.dyn:1 @1  sees Circle 100%; calls Circle.area 90%, method 0x4d 10%
  polymorphic     a.dyn:2 @2  sees A 25%, B 25%, C 25%, D 25%
  polymorphic     a.dyn:3 @3  sees A 25%, B 25%, C 25%, D 25%
  polymorphic     a.dyn:6 @6  calls Circle.area 66%, others 33%
  guard           a.dyn:1 @1  a guarded direct call pays for Circle 100%
  guard           a.dyn:3 @3  a guarded direct call pays for A 25%
  mixed_operands  a.dyn:7 @7  operands are (Int, Int | Float)
  inline          a.dyn:5 @5  always calls Circle.area (9 instructions): 48% of all calls

blocks: 0 samples, 0.0%
  hot_block       a.dyn:1 @1  count 1000, 100% of the hottest block
  hot_block       a.dyn:2 @2  count 500, 50% of the hottest block
  cold_block      a.dyn:5 @5  count 9, under 1% of the hottest block
  cold_block      a.dyn:6 @6  not reached while profiled

Hot methods, by the instructions that ran with probes:
  100% of ticks  total
`
	if diff := cmp.Diff(want, table(t, load(t, dir, profile))); diff != "" {
		t.Error(diff)
	}
}

func TestRankingIsByEachProcesssOwnSamples(t *testing.T) {
	dir, profile := t.TempDir(), new(profile.Profile)
	for pid := range 2 {
		f := newFixture(t)
		for _, name := range []string{"f", "g"} {
			m := f.method(name, feedback.Site{Kind: feedback.VirtualSite})
			f.see(&m.ClassSites[0], "Circle")
			f.load(m, "Baseline: "+name)
			f.load(m, "Baseline: "+name)
		}
		f.save(filepath.Join(dir, fmt.Sprint("uid-", pid)), pid+1)
	}
	addSamples(profile, 1, "Opt: g", 4)
	addSamples(profile, 1, "Baseline: g", 4)
	addSamples(profile, 2, "Opt: f", 9)
	addSamples(profile, 2, "Opt: g", 5)
	addSamples(profile, 2, "Stub", 100)

	r := load(t, dir, profile)
	dropped := r.Truncate(3)
	var got []string
	for _, f := range r.Findings {
		got = append(got, fmt.Sprint(f.PID, f.Method, f.Samples))
	}
	if want := []string{"2f9", "1g8", "2g5"}; !slices.Equal(got, want) || dropped != 1 {
		t.Errorf("got %v without %d, want %v", got, dropped, want)
	}
}

func TestInlinedMethodGetsItsSamples(t *testing.T) {
	dir, f, profile := t.TempDir(), newFixture(t), new(profile.Profile)
	f.see(&f.method("callee", feedback.Site{Kind: feedback.VirtualSite}).ClassSites[0], "Circle")
	f.save(dir, 1)
	addSamples(profile, 1, "Opt: callee", 2)
	addSamples(profile, 1, "Opt: host", 40)
	host := profile.Locations[1]
	host.Frames = slices.Insert(host.Frames, 0, profile.Frame(host, "callee", "", 0))
	if got := load(t, dir, profile).Findings[0]; got.Samples != 42 || !slices.Equal(got.Functions, []string{"Opt: callee", "callee"}) {
		t.Errorf("got %+v", got.Owner)
	}
}

func TestCodeThatMovedInOrWasUnloadedIsCreditedRightly(t *testing.T) {
	dir, f := t.TempDir(), newFixture(t)
	for name, addr := range map[string]uint64{"mover": 0x2000, "successor": 0x3000} {
		m := f.method(name, feedback.Site{Kind: feedback.VirtualSite})
		f.see(&m.ClassSites[0], "Circle")
		testenv.Check(t, f.AddLoad(m, feedback.Load{Address: addr, Size: 1, Time: 1003}))
	}
	for _, r := range []jitdump.Record{
		&jitdump.Load{Timestamp: 900, Index: 1, Addr: 0x9000, Name: "moved", Code: []byte{0}},
		&jitdump.Move{Timestamp: 1000, Index: 1, NewAddr: 0x2000},
		&jitdump.Load{Timestamp: 1000, Index: 2, Addr: 0x3000, Name: "unloaded", Code: []byte{0}},
		&jitdump.Load{Timestamp: 1100, Index: 3, Addr: 0x3000, Name: "later", Code: []byte{0}},
	} {
		*f.dump = r.Append(*f.dump)
	}
	f.save(dir, 1)
	side := sidefile.Unload{Index: 2, Time: 1001}.Append(sidefile.Header{Token: 1}.Append(nil))
	testenv.Check(t, os.WriteFile(filepath.Join(dir, "jit-1.side"), side, 0o644))
	got := map[string][]string{}
	for _, finding := range load(t, dir, nil).Findings {
		got[finding.Method] = finding.Functions
	}
	want := map[string][]string{"mover": {"Opt: mover", "moved"}, "successor": {"Opt: successor", "later"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestNamesStayText(t *testing.T) {
	const name = "\x1b[2J\n%s</script>"
	dir, f := t.TempDir(), newFixture(t)
	m := f.method(name, feedback.Site{Kind: feedback.VirtualSite})
	f.see(&m.ClassSites[0], name)
	f.save(dir, 1)
	r := load(t, dir, nil)
	if got := table(t, r); strings.Contains(got, "\x1b") || strings.Count(got, "\n") != 3 {
		t.Errorf("got %q", got)
	}

	var out bytes.Buffer
	testenv.Check(t, r.WriteJSON(&out))
	var got struct {
		Findings []struct {
			Method     string
			Likelihood int
			Classes    []Share
		}
	}
	testenv.Check(t, json.Unmarshal(out.Bytes(), &got))
	if f := got.Findings[0]; f.Method != name || f.Likelihood != 100 || f.Classes[0].Name != name {
		t.Errorf("got %s", &out)
	}
}

func TestJSONHoldsEveryFindingInOrder(t *testing.T) {
	for _, count := range []uint32{0, 1, 5000} {
		var r Report
		for offset := range count {
			r.Findings = append(r.Findings, &Finding{Owner: &Owner{}, Offset: offset})
		}
		var out bytes.Buffer
		testenv.Check(t, r.WriteJSON(&out))
		var got struct {
			Version  int
			Findings []*Finding
		}
		testenv.Check(t, json.Unmarshal(out.Bytes(), &got))
		if got.Version != 1 || !slices.EqualFunc(got.Findings, r.Findings, func(a, b *Finding) bool { return a.Offset == b.Offset }) {
			t.Errorf("%d findings came back as %d, in version %d", count, len(got.Findings), got.Version)
		}
	}
}

func TestBadFilesCostOnlyThemselves(t *testing.T) {
	dir, f := t.TempDir(), everyKind(t)
	f.Refused = 2
	torn := f.Bytes()[:f.Used-1]
	testenv.Check(t, os.WriteFile(filepath.Join(dir, "jit-1.feedback"), torn, 0o644))
	testenv.Check(t, os.WriteFile(filepath.Join(dir, "jit-2.feedback"), []byte("text"), 0o644))
	r := load(t, dir, nil)
	if r.Files != 1 || len(r.Findings) != 12 || len(r.Warnings) != 3 {
		t.Fatalf("%d files, %d findings, warnings %q", r.Files, len(r.Findings), r.Warnings)
	}
	for i, want := range []string{"the rest is used", "no room for 2", "not feedback"} {
		if !strings.Contains(r.Warnings[i], want) {
			t.Errorf("got %q, want %q", r.Warnings[i], want)
		}
	}
}

func FuzzExamine(f *testing.F) {
	f.Add(everyKind(f).Bytes())
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		testenv.Check(t, os.WriteFile(filepath.Join(dir, "jit-1.feedback"), data, 0o644))
		r := load(t, dir, nil)
		var out bytes.Buffer
		if err := r.WriteJSON(&out); err != nil || !json.Valid(out.Bytes()) || strings.Contains(table(t, r), "\x1b") {
			t.Errorf("bad output: %v", err)
		}
	})
}
