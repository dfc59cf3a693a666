package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

// browser drives headless Chromium over its DevTools pipe.
type browser struct {
	t       *testing.T
	in      *os.File
	out     *bufio.Reader
	id      int
	session string
}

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

func startBrowser(t *testing.T) *browser {
	if testing.Short() {
		t.Skip("needs Chromium")
	}
	theirIn, in, err := os.Pipe()
	testenv.Check(t, err)
	out, theirOut, err := os.Pipe()
	testenv.Check(t, err)
	cmd := exec.Command(testenv.Tool(t, "chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
		"--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server",
		"--remote-debugging-pipe", "--window-size=1400,1000", "--user-data-dir="+t.TempDir())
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

func (b *browser) open(file string) {
	b.t.Helper()
	b.send("Page.navigate", fmt.Sprintf(`{"url":%q}`, "file://"+file))
	b.await(func(r reply) bool { return r.Method == "Page.loadEventFired" })
}

func (b *browser) eval(expression string) (value string) {
	b.t.Helper()
	r := b.call("Runtime.evaluate", `{"expression":%q}`, "String("+expression+")")
	testenv.Check(b.t, json.Unmarshal(r.Result.Result.Value, &value))
	return value
}

func (b *browser) expect(expression, want string) {
	b.t.Helper()
	if got := b.eval(expression); got != want {
		b.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

// click presses the mouse on an element, y pixels below its top and a fraction across.
func (b *browser) click(id string, across float64, y int) {
	b.t.Helper()
	at := b.eval(fmt.Sprintf("(r => `\"x\":${r.left + r.width * %g},\"y\":${r.top + %d}`)(byId(%q).getBoundingClientRect())", across, y, id))
	for _, kind := range []string{"mouseMoved", "mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", `{"type":%q,"button":"left","clickCount":1,%s}`, kind, at)
	}
}

func (b *browser) search(query string) {
	b.t.Helper()
	b.eval(`byId("search").select()`)
	b.eval(`byId("search").focus()`)
	b.call("Input.insertText", `{"text":%q}`, query)
}
