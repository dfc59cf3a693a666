package report

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/perfspewd/perfspewd/internal/profile/bundle"
	"github.com/perfspewd/perfspewd/internal/testenv"
	"github.com/perfspewd/perfspewd/internal/testenv/programs"
)

const (
	names    = `$$("#rows a").map(a => a.title)`
	selected = `text("#detail h2")`
	flameRow = 19
	// seen is all that a user sees of the state.
	seen = `[text("#rows tr, #detail, #filters, #matched, [aria-pressed=true]"),
		$$("input").map(i => i.checked + i.value)]`
)

// record runs `perfspewd record` in dir, and returns the bundle.
func record(t testing.TB, dir string, args ...string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "out")
	cmd := exec.Command(testenv.Perfspewd(t), append([]string{"record", "-o", out}, args...)...)
	cmd.Dir = dir
	testenv.Output(t, cmd)
	return out
}

func pageOf(dir string) string { return filepath.Join(dir, bundle.ReportFile) }

func (b *browser) show(r *Report) {
	draft := newDraft(b.t)
	testenv.Check(b.t, r.WriteFiles(draft))
	b.open(pageOf(draft.Dir))
}

func TestPage(t *testing.T) {
	b := startBrowser(t)
	dir, _ := testenv.Program(t, programs.Marked)
	own, err := os.ReadFile("testdata/shop.js")
	testenv.Check(t, err)
	testenv.Check(t, os.Mkdir(filepath.Join(dir, "own folder"), 0o755))
	testenv.Check(t, os.WriteFile(filepath.Join(dir, "own folder/shop.js"), own, 0o644))
	hotLine := 1 + slices.IndexFunc(strings.Split(string(own), "\n"), func(s string) bool {
		return strings.HasSuffix(s, "// hot")
	})
	nodes := record(t, dir, "--", "sh", "-c",
		"node render.js 600 & node --no-turbo-inlining 'own folder/shop.js'; wait")

	for _, step := range []struct {
		name string
		run  func(*browser)
	}{
		{"opens at the program's hot line", func(b *browser) {
			b.expect(selected, "checksum")
			b.expect(`text(".hottest .line")`, strconv.Itoa(hotLine))
			b.expect(`[".hottest td", "#detail-figures span", ".selected td"].map(s => inView($(s)))`, "true,true,true")
			b.expect(`performance.getEntriesByType("resource").length`, "0")
		}},
		{"callers and callees", testNeighbours},
		{"address", testAddress},
		{"keyboard", testKeyboard},
		{"search", testSearch},
		{"graph", testGraph},
		{"program only", func(b *browser) {
			b.expect(names+`.includes("inlineTokens")`, "true")
			b.click("#programOnly", "")
			const files = `[...new Set($$("#rows .where").map(e => e.textContent.split(":")[0]))]`
			b.expect(files+`.filter(file => !file.endsWith("sh")).sort()`,
				"render.js,shop.js") // The shell is a program too.
		}},
		{"narrow", func(b *browser) {
			b.resize(400, 800)
			defer b.resize(1400, 900)
			b.eval(`until(() => innerWidth == 400).then(painted)`)
			b.expect(`document.documentElement.scrollWidth <= 400`, "true")
			b.expect(`$$("#rows a").every(a => a.textContent == a.title && a.getBoundingClientRect().right <= 400)`,
				"true")
		}},
		{"shares", func(b *browser) { checkShares(b, nodes, "TurboFan", "checksum") }},
	} {
		t.Run(step.name, func(t *testing.T) {
			b.t = t
			b.open(pageOf(nodes))
			step.run(b)
		})
	}
	t.Run("report's filters", func(t *testing.T) { checkFlags(t, nodes) })

	t.Run("a JVM's bytecode and collector", func(t *testing.T) {
		b.t = t
		testenv.Make(t, "build/libperfspew-jvmti.so")
		dir, command := testenv.Program(t, programs.H2)
		out := record(t, dir, append([]string{"--mode", "ir", "--"}, command...)...)
		b.open(pageOf(out))
		// Under a filter, the hottest function may be one whose lines are not in the page.
		b.expect(`/\d+: [a-z]\w+ .*\/\/ \w/.test(text(".code"))`, "true")
		checkShares(b, out, "C1", "org.h2.mvstore.Page.binarySearch")
		b.click("#tiers button", "C1")
		b.press("Escape")
		b.click("#history", "Compilations")
		b.expect(`/Code by tier.*Hottest/.test(text("#compiled h3"))`, "true")
		b.eval(`location.hash = "code=" + JSON.parse($$("#code")[0].textContent).functions.findIndex(
			f => Object.keys(f.listings).length > 0 && Object.values(f.listings).every(l => l.views.length > 1))`)
		b.expect(`text("#compiled h4")`, "source|bytecode|machine code")
		b.eval(`$$("#compiled .pane:last-child .peak")[0].focus()`)
		b.expect(`$$("#compiled .pane").map(pane => pane.querySelectorAll(".linked").length)`, "1,1,1")
		b.press("Escape")
		b.expect(`$$("#compiled")[0].open`, "false")
		b.click("#kinds button", "collector")
		b.expect(`text("#rows tr:first-child td").replace(/\|$/, "")`, "100.0%|100.0%|[collector]")
		b.expect(`/CompilerThre/.test(text("#threads"))`, "false")
	})
	t.Run("no sources", func(t *testing.T) {
		b.t = t
		b.open(pageOf(record(t, dir, "--no-sources", "--", "node", "--no-turbo-inlining", "own folder/shop.js")))
		b.expect(`text(".hottest .line")`, strconv.Itoa(hotLine))
		b.expect(`[text(".file .dim"), $$(".code").some(e => e.textContent)]`, " · recorded with --no-sources,false")
	})
	t.Run("empty", func(t *testing.T) {
		b.t = t
		// cat has started once it has echoed, and then only waits.
		idle := exec.Command("cat")
		in, err := idle.StdinPipe()
		testenv.Check(t, err)
		echo, err := idle.StdoutPipe()
		testenv.Check(t, err)
		testenv.Check(t, idle.Start())
		defer func() { in.Close(); _ = idle.Wait() }()
		fmt.Fprint(in, "x")
		_, err = echo.Read(make([]byte, 1))
		testenv.Check(t, err)
		b.open(pageOf(record(t, dir, "-p", strconv.Itoa(idle.Process.Pid), "--duration", "50ms")))
		b.search("x")
		b.click("#up", "")
		b.expect(`text("#table-end")`, "The recording has no samples.")
	})
	t.Run("a version 1 bundle", func(t *testing.T) {
		b.t = t
		dir := t.TempDir()
		testenv.Check(t, os.CopyFS(dir, os.DirFS("../bundle/testdata/version1")))
		testenv.Run(t, testenv.Perfspewd(t), "report", dir)
		b.open(pageOf(dir))
		b.expect(`[text(".file").endsWith("hot.js"), text(".hottest .code") != "", inView($("#untimed"))]`,
			"true,true,true")
		b.expect(`text("header").includes("whole stacks")`, "false")
	})
	t.Run("names stay text", func(t *testing.T) {
		b.t = t
		b.show(small(t))
		b.expect(names, hostile+",sort| [2J,[unnamed],main")
		b.expect(`text(".hottest .code")`, "<u>two</u>")
		b.expect(`$$("i, u, .name b").length`, "0")
		b.search("</SCRIPT>")
		b.expect(`text("#matched")`, "1 match, total 60.0%")
	})
}

func testNeighbours(b *browser) {
	const callers, callees = `[aria-label=Callers] a`, `[aria-label=Callees] a`
	b.expect(`["order", "refund"].every(name => text("`+callers+`").includes(name))`, "true")
	b.click(callers, "refund")
	b.expect(selected, "refund")
	b.click(callees, "checksum")
	b.expect(selected, "checksum")

	// With the focus on it, all its frames are one.
	b.click("#detail button", "Focus")
	b.clickAt(`$("#flame")`, 0.99, flameRow+9)
	b.expect(`text("#status").split(" (")[0]`, "checksum: 100.0%")
}

func testAddress(b *browser) {
	views := []string{b.eval(seen)}
	for _, act := range []func(){
		func() { b.search("inline"); b.search("inlineT") },
		func() { b.click("#rows a", "inlineText") },
		func() { b.eval(`$("#flame").focus()`); b.press("Enter") }, // The root, which is no change.
		func() { b.drag(0.1, 0.9) },
		func() { b.click("#up", "") },
		func() { b.click("#tiers button", "TurboFan") },
	} {
		act()
		views = slices.Compact(append(views, b.eval(seen)))
	}
	if len(views) < 5 {
		b.t.Fatalf("only %d views", len(views))
	}
	last := b.eval("location.href")
	for steps, _ := strconv.Atoi(b.eval("navigation.currentEntry.index")); steps > 0; steps-- {
		if b.travel(-1); !slices.Contains(views, b.eval(seen)) {
			b.t.Fatalf("Back shows %s", b.eval("location.hash"))
		}
	}
	b.expect(seen, views[0])
	b.travel(1)
	b.expect(seen, views[1])
	b.open(last)
	b.expect(seen, views[len(views)-1])

	b.open(strings.Split(last, "#")[0] + "#selected=1e9&thread=-4&tier=x&zoom=0.0.-1.99999999&zoom=a")
	b.expect(seen, views[0])
}

func testKeyboard(b *browser) {
	const focused = `document.activeElement.title`
	b.eval(`$("#rows a").focus()`)
	b.press("Tab")
	b.expect(focused, b.eval(names+`[1]`))
	b.press("ArrowDown")
	b.expect(focused, b.eval(names+`[2]`))
	b.expect(selected, b.eval(names+`[2]`))
	for _, element := range []string{"#rows a", "#flame", "#strip"} {
		b.expect(fmt.Sprintf(`[{key: "f", ctrlKey: true}, {key: "F5"}, {key: "Tab"},
			{key: "ArrowLeft", altKey: true}].every(
			key => $(%q).dispatchEvent(new KeyboardEvent("keydown",
				{...key, bubbles: true, cancelable: true})))`, element), "true")
	}

	b.eval(`$("#flame").focus()`)
	b.press("ArrowDown", "ArrowDown", "ArrowRight")
	name := b.eval(selected)
	b.press("Enter")
	b.expect(`text("#status").split(" (").slice(0, -1).join(" (")`, name+": 100.0%")
	b.expect(`text("#filters")`, "zoom: "+name)
	b.press("Escape")
	b.expect(`text("#filters")`, "")

	b.eval(`$("#strip").focus()`)
	b.press("ArrowRight", "ArrowRight")
	b.expect(`/^[1-9].* to /.test(text("#filters"))`, "true")
}

// hasColour reports whether the visible part of the graph has a pixel in the colour of a CSS variable.
const hasColour = `(name => {
	const c = $("#flame"), pixels = new Uint32Array(c.getContext("2d").getImageData(0, 0, c.width,
		c.height).data.buffer);
	const [r, g, b] = getComputedStyle(c).getPropertyValue(name).match(/\w\w/g);
	return pixels.includes(parseInt("ff" + b + g + r, 16));
})`

func testSearch(b *browser) {
	b.search("refund")
	b.expect(`text("#matched")`, "1 match, total "+b.eval(`text("#rows td:nth-child(2)")`))
	b.expect(hasColour+`("--match")`, "true")
	b.expect(hasColour+`("--kind0")`, "true") // The others keep their colours.

	b.search("OWN FOLDER/")
	b.expect(`["checksum", "order", "refund"].every(name => `+names+`.includes(name))`, "true")
	b.press("Enter")
	b.expect(selected, b.eval(names+"[1]"))
	b.expect(`text("#matched").startsWith("2 of ")`, "true")

	// The smallest match is a sliver, and deep down.
	b.search("marked.cjs")
	b.click("#previous", "")
	b.expect(`[inView($(".selected td")), `+hasColour+`("--match")]`, "true,true")

	// The compiler's row is on no stack, and counts all the same.
	b.search("compiler")
	b.expect(`parseFloat(text("#matched").split("total")[1]) >= parseFloat(text("#rows td:nth-child(2)"))`, "true")
	b.expect(names+"[0]", "[compiler]")

	b.search("no such name")
	b.expect(`text("#table-end")`, "No function matches the search.")
}

func testGraph(b *browser) {
	b.expect(`text("#table-end").replace(/of [\d,]+/, "of N")`, "The first 100 of N functions. Show more")
	for _, colouring := range []string{"kind", "tier"} {
		b.expect(`[..."0123456"].map(i => "--`+colouring+`" + i).concat("--plain").filter(`+hasColour+
			`).every(name => $("#flame-legend").innerHTML.includes(name))`, "true")
		b.click("#byTier", "")
	}

	b.click("#runtime", "")
	b.mouse("mouseMoved", `$("#flame")`, 0.01, 9)
	b.expect(`text("#tooltip .name")`, "all")
	b.eval(`($("#flame-box").scrollTop = 19, painted().then(painted))`)
	b.expect(`text("#tooltip .name")`, "node")

	for range 2 {
		b.clickAt(`$("#flame")`, 0.01, 3*flameRow+9)
	}
	zoom := b.eval(`text("#filters, #selection")`)
	for _, toggle := range []string{"#runtime", "#up", "#byTier", "#programOnly"} {
		b.click(toggle, "")
		b.expect(`text("#filters, #selection")`, zoom)
	}
	testenv.Contains(b.t, zoom, "zoom: ", "% of the recording")
}
