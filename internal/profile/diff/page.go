package diff

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"html/template"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/text"
)

var (
	//go:embed page/diff.html
	pageHTML string
	//go:embed page/diff.css
	pageCSS string
	//go:embed page/diff.js
	pageJS string
)

// WriteHTML writes a self-contained page, with a flame graph of the difference
// and each changed function's lines on both sides.
func (r *Result) WriteHTML(w io.Writer) error {
	page, err := template.New("diff").Parse(pageHTML)
	if err != nil {
		return err
	}
	// Marshal escapes <, > and &, so no name can end the script element.
	data, err := json.Marshal(r.flame())
	if err != nil {
		return err
	}
	hash := sha256.Sum256([]byte(pageJS))
	return page.Execute(w, struct {
		Verdict                       Verdict
		Headline, Caption, ScriptHash string
		Culprit, Remarks              []string
		Tables                        [][][]string
		Listings                      []listing
		CSS                           template.CSS
		Data, Script                  template.JS
	}{
		Verdict: r.Verdict, Headline: r.Headline(), Caption: r.comparison.sides[next].bundle.Caption(),
		Culprit: r.culprit(plain), Remarks: r.remarks(), Tables: r.tables(plain), Listings: r.listings(),
		ScriptHash: base64.StdEncoding.EncodeToString(hash[:]),
		CSS:        template.CSS(pageCSS), Data: template.JS(data), Script: template.JS(pageJS),
	})
}

// flame is the call tree of both sides, in preorder.
type flame struct {
	Unit  string `json:"unit"`
	Boxes []box  `json:"boxes"`
}

type box struct {
	Name  string     `json:"name"`
	Depth int        `json:"depth"`
	Time  [2]float32 `json:"time"`
}

// weighted is a trace with what it adds to its side's mean run.
type weighted struct {
	*trace
	side   int
	weight float64
}

func (r *Result) flame() flame {
	c, out := r.comparison, flame{Unit: "M"}
	if r.Unit == profile.Nanoseconds {
		out.Unit = "ms"
	}
	var all []weighted
	for side, traces := range c.traces {
		for i := range traces {
			all = append(all, weighted{&traces[i], side, c.weight(side, &traces[i]) / 1e6})
		}
	}
	// A box under a thousandth of the job is under two pixels, and mostly noise.
	least := c.least / leastShare / 1e6 / 1000
	type node struct {
		name   string
		depth  int
		traces []weighted
	}
	for open := []node{{"all", 0, all}}; len(open) > 0; {
		n := open[len(open)-1]
		open = open[:len(open)-1]
		var time [2]float64
		children := map[string][]weighted{}
		for _, t := range n.traces {
			time[t.side] += t.weight
			calls := c.sides[t.side].calls(t.trace)
			if k := len(calls) - 1 - n.depth; k >= 0 {
				name := c.functions[calls[k].function].Label()
				children[name] = append(children[name], t)
			} else if k == -1 && t.helper != "" {
				children[t.helper] = append(children[t.helper], t)
			}
		}
		if n.depth > 0 && max(time[base], time[next]) < least {
			continue
		}
		out.Boxes = append(out.Boxes, box{text.ShortenName(n.name, 2*nameWidth), n.depth,
			[2]float32{float32(time[base]), float32(time[next])}})
		for _, name := range slices.Backward(slices.Sorted(maps.Keys(children))) {
			open = append(open, node{name, n.depth + 1, children[name]})
		}
	}
	return out
}

// A listing is a changed function's sampled lines on each side, with their neighbours.
type listing struct {
	Function string
	Sides    [2][]row
}

// A row is a line, or the name of the file that the next ones are in.
type row struct {
	File       string
	Number     int
	Text, Time string
	Blamed     bool
	AfterGap   bool
}

func (r *Result) listings() (listings []listing) {
	for slower, changes := range [][]Change{base: r.Shrunk, next: r.Grown} {
		for _, change := range slices.Backward(changes[:min(mostRows, len(changes))]) {
			l := listing{Function: plain(change.Function)}
			for side := range l.Sides {
				l.Sides[side] = r.rows(side, change, side == slower)
			}
			if l.Sides[base] != nil || l.Sides[next] != nil {
				listings = append(listings, l)
			}
		}
	}
	slices.Reverse(listings)
	return listings
}

func (r *Result) rows(side int, change Change, slower bool) (rows []row) {
	const context, maxColumns = 3, 300
	type place struct {
		file   string
		number int
	}
	c, times := r.comparison, map[place]float64{}
	for i := range c.traces[side] {
		t := &c.traces[side][i]
		calls := c.sides[side].calls(t)
		if k := slices.IndexFunc(calls, func(c call) bool { return c.function == change.id }); k >= 0 {
			if at := c.sides[side].lines[calls[k].line]; at.number > 0 {
				times[place{at.file, at.number}] += c.weight(side, t)
			}
		}
	}
	for _, at := range slices.Collect(maps.Keys(times)) {
		for n := max(1, at.number-context); n <= min(at.number+context, len(c.sides[side].source(at.file))); n++ {
			times[place{at.file, n}] += 0
		}
	}
	file := ""
	for _, at := range slices.SortedFunc(maps.Keys(times),
		func(a, b place) int { return cmp.Or(cmp.Compare(a.file, b.file), a.number-b.number) }) {
		if at.file != file {
			file, rows = at.file, append(rows, row{File: text.Line(path.Base(at.file))})
		}
		line := row{Number: at.number, Blamed: slower && at == place{change.File, change.Line}}
		_, follows := times[place{at.file, at.number - 1}]
		line.AfterGap = !follows
		if source := c.sides[side].source(at.file); at.number <= len(source) {
			line.Text = text.Shorten(strings.ReplaceAll(strings.TrimRight(source[at.number-1], "\r\n"), "\t", "    "),
				maxColumns)
		}
		if times[at] > 0 {
			line.Time = r.amount(times[at])
		}
		rows = append(rows, line)
	}
	return rows
}
