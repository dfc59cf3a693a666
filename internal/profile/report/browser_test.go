package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

// browser drives headless Chromium over its DevTools pipe.
type browser struct {
	t       testing.TB
	in      *os.File
	out     *bufio.Reader
	id      int
	session string
}

// helpers are for the tests' expressions.
const helpers = `
const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const text = (selector) => $$(selector).map((e) => e.textContent).join("|");
const until = async (done) => { while (!done()) await new Promise((next) => setTimeout(next, 2)); };
const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
const inView = (e) => {
	const { left, top, height } = e.getBoundingClientRect();
	return e.contains(document.elementFromPoint(left + 3, top + height / 2));
};`

type reply struct {
	ID     int
	Method string
	Params json.RawMessage
	Error  *struct{ Message string }
	Result struct {
		TargetID, SessionID string
		Result              struct{ Value json.RawMessage }
		ExceptionDetails    json.RawMessage
	}
}

func startBrowser(t testing.TB) *browser {
	if testing.Short() {
		t.Skip("needs Chromium")
	}
	theirIn, in, err := os.Pipe()
	testenv.Check(t, err)
	out, theirOut, err := os.Pipe()
	testenv.Check(t, err)
	cmd := exec.Command(testenv.Tool(t, "chromium"), "--headless", "--disable-gpu", "--disable-background-networking",
		"--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server",
		"--remote-debugging-pipe", "--user-data-dir="+t.TempDir())
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // It refuses to start as root without this.
	}
	cmd.ExtraFiles = []*os.File{theirIn, theirOut}
	testenv.Check(t, cmd.Start())
	theirIn.Close()
	theirOut.Close()
	t.Cleanup(func() {
		fmt.Fprint(in, `{"id":0,"method":"Browser.close"}`, "\x00")
		_ = cmd.Wait()
		in.Close()
		out.Close()
	})
	testenv.Check(t, out.SetReadDeadline(time.Now().Add(5*time.Minute)))

	b := &browser{t: t, in: in, out: bufio.NewReader(out)}
	target := b.call("Target.createTarget", `{"url":"about:blank"}`).Result.TargetID
	b.session = b.call("Target.attachToTarget", `{"flatten":true,"targetId":%q}`, target).Result.SessionID
	b.call("Page.enable", "{}")
	b.call("Runtime.enable", "{}")
	b.call("Page.addScriptToEvaluateOnNewDocument", `{"source":%q}`, helpers)
	b.resize(1400, 900)
	return b
}

// await reads up to a reply or an event. An exception on the page fails the test.
func (b *browser) await(wanted func(reply) bool) reply {
	b.t.Helper()
	for {
		message, err := b.out.ReadBytes(0)
		testenv.Check(b.t, err)
		var r reply
		testenv.Check(b.t, json.Unmarshal(message[:len(message)-1], &r))
		if r.Error != nil || r.Result.ExceptionDetails != nil || r.Method == "Runtime.exceptionThrown" {
			b.t.Fatalf("%.2000s", message)
		}
		if wanted(r) {
			return r
		}
	}
}

func (b *browser) send(method, params string) {
	b.id++
	fmt.Fprintf(b.in, `{"id":%d,"sessionId":%q,"method":%q,"params":%s}`+"\x00", b.id, b.session, method, params)
}

func (b *browser) call(method, params string, args ...any) reply {
	b.t.Helper()
	b.send(method, fmt.Sprintf(params, args...))
	return b.await(func(r reply) bool { return r.ID == b.id })
}

func (b *browser) resize(width, height int) {
	b.call("Emulation.setDeviceMetricsOverride", `{"width":%d,"height":%d,"deviceScaleFactor":1,"mobile":false}`, width,
		height)
}

// open loads a page anew, and waits until it is drawn.
func (b *browser) open(address string) {
	b.t.Helper()
	for _, url := range []string{"about:blank", "file://" + strings.TrimPrefix(address, "file://")} {
		b.send("Page.navigate", fmt.Sprintf(`{"url":%q}`, url))
		b.await(func(r reply) bool { return r.Method == "Page.loadEventFired" })
	}
	b.eval(`until(() => !document.body.ariaBusy)`)
}

// eval returns an expression's value as a string. It awaits a promise.
func (b *browser) eval(expression string) (value string) {
	b.t.Helper()
	source, err := json.Marshal("(async () => String(await (" + expression + ")))()")
	testenv.Check(b.t, err)
	r := b.call("Runtime.evaluate", `{"awaitPromise":true,"expression":%s}`, source)
	testenv.Check(b.t, json.Unmarshal(r.Result.Result.Value, &value))
	return value
}

func (b *browser) expect(expression, want string) {
	b.t.Helper()
	if got := b.eval(expression); got != want {
		b.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

// mouse sends an event to an element, a fraction across it and y pixels below its top.
func (b *browser) mouse(event, element string, across float64, y int) {
	b.t.Helper()
	at := b.eval(fmt.Sprintf("(r => `\"x\":${r.left + r.width * %g},\"y\":${r.top + %d}`)(%s.getBoundingClientRect())",
		across, y, element))
	b.call("Input.dispatchMouseEvent", `{"type":%q,"button":"left","clickCount":1,%s}`, event, at)
}

func (b *browser) clickAt(element string, across float64, y int) {
	b.t.Helper()
	for _, event := range []string{"mouseMoved", "mousePressed", "mouseReleased"} {
		b.mouse(event, element, across, y)
	}
}

// click clicks the first element that fits a selector and starts with some text.
func (b *browser) click(selector, start string) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`(window.target = $$(%q).find(e => e.textContent.startsWith(%q)))
		.scrollIntoView({block: "nearest"})`,
		selector, start))
	b.clickAt("target", 0.3, 6)
}

func (b *browser) drag(from, to float64) {
	b.t.Helper()
	b.mouse("mousePressed", `$("#strip")`, from, 20)
	b.mouse("mouseMoved", `$("#strip")`, to, 20)
	b.mouse("mouseReleased", `$("#strip")`, to, 20)
}

func (b *browser) press(keys ...string) {
	b.t.Helper()
	codes := map[string]int{"Tab": 9, "Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39,
		"ArrowDown": 40}
	for _, key := range keys {
		for _, event := range []string{"keyDown", "keyUp"} {
			b.call("Input.dispatchKeyEvent", `{"type":%q,"key":%q,"windowsVirtualKeyCode":%d}`, event, key, codes[key])
		}
	}
}

func (b *browser) search(query string) {
	b.t.Helper()
	b.eval(`($("#search").select(), $("#search").focus())`)
	b.call("Input.insertText", `{"text":%q}`, query)
}

// travel goes back or forward, as the browser's buttons do.
func (b *browser) travel(steps int) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`new Promise(done => { addEventListener("popstate", done, {once: true}); history.go(%d) })`,
		steps))
}
