package v8

import (
	"fmt"
	"testing"
)

var symbols = map[string]string{
	"JS:*get size /app/a.js:12:5":               "TurboFan|get size|/app/a.js|12|5",
	"JS:~GET /users /my app/a b.js:4:25":        "Ignition|GET /users|/my app/a b.js|4|25",
	"JS:o+'outer file:///my%20app/m.mjs:3:15":   "Maglev|outer|/my app/m.mjs|3|15",
	"LazyCompile:*GET /orders /my app/hot.js:1": "TurboFan|GET /orders|/my app/hot.js|1|0",
	"Function:^ node:events:1":                  "Sparkplug||node:events|1|0",
	"JS:~GET /users :1:13":                      "Ignition|GET /users||1|13",
	"JS:~GET /users [worker eval]:1:13":         "Ignition|GET /users|[worker eval]|1|13",
	"JS:~a b ext:core/01_core.js:7:1":           "Ignition|a b|ext:core/01_core.js|7|1",
	"JS:^GET /a https://host/a b.js:2:3":        "Sparkplug|GET /a|https://host/a b.js|2|3",
	"JS:open /a.js:1:2":                         "V8|open|/a.js|1|2",
	"JS:sum-0-turbofan":                         "",
	"Builtin:ArrayPush":                         "",
	"RegExp:a b:1":                              "",
}

func TestSymbols(t *testing.T) {
	for symbol, want := range symbols {
		var got string
		if s, ok := ParseSymbol(symbol); ok {
			got = fmt.Sprintf("%s|%s|%s|%d|%d", s.Tier, s.Name, s.Script, s.Line, s.Column)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", symbol, got, want)
		}
	}
}

func FuzzParseSymbol(f *testing.F) {
	for symbol := range symbols {
		f.Add(symbol)
	}
	f.Fuzz(func(t *testing.T, symbol string) {
		if s, ok := ParseSymbol(symbol); ok && s.Script == s.spelled && s.Column > 0 {
			if again, _ := ParseSymbol(s.String()); again != s {
				t.Fatalf("%+v comes back as %+v", s, again)
			}
		}
	})
}
