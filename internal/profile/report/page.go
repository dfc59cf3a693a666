package report

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"html/template"
	"io"
	"math"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/text"
)

var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/page.css
	pageCSS string
	//go:embed page/flame.js
	flameJS string
	//go:embed page/page.js
	pageJS string
)

// pageData is what the page's script reads. Weights are in mean samples, as
// the periods of a counter's samples differ.
type pageData struct {
	Total     float64        `json:"total"`
	Millis    float64        `json:"millis"` // Of CPU per unit of weight; 0 for a counter.
	Tiers     []pageTier     `json:"tiers"`
	Functions []pageFunction `json:"functions"`
	Flame     flame          `json:"flame"`
}

type pageTier struct {
	Name string  `json:"name"`
	Self float64 `json:"self"`
}

type pageFunction struct {
	Name     string     `json:"name"`
	Place    string     `json:"place,omitempty"`
	Self     float64    `json:"self"`
	Total    float64    `json:"total"`
	Tiers    []pageTier `json:"tiers,omitempty"`
	Listings []listing  `json:"listings,omitempty"`
	Notes    []note     `json:"notes,omitempty"` // Those that no listed line has.
}

// WriteHTML writes the self-contained page.
func (r *Report) WriteHTML(w io.Writer) error {
	page, err := template.New("page").Parse(pageHTML)
	if err != nil {
		return err
	}
	// Marshal escapes <, > and &, so no name can end the script element.
	data, err := json.Marshal(r.pageData())
	if err != nil {
		return err
	}
	script := flameJS + pageJS
	hash := sha256.Sum256([]byte(script))
	return page.Execute(w, struct {
		Command, Headline, Start, ScriptHash string
		Seconds                              float64
		Notices                              []string
		CSS                                  template.CSS
		Data, Script                         template.JS
	}{
		Command: cmp.Or(r.bundle.Caption(), "profile"), Headline: r.headline(), Notices: r.notices(),
		Start: r.judge.Start.UTC().Format("2006-01-02 15:04 UTC"), Seconds: r.judge.Duration.Seconds(),
		ScriptHash: base64.StdEncoding.EncodeToString(hash[:]),
		CSS:        template.CSS(pageCSS), Data: template.JS(data), Script: template.JS(script),
	})
}

func (r *Report) weight(value int64) float64 {
	if value == 0 {
		return 0
	}
	return math.Round(100*float64(value)*float64(r.sums().All.Count)/float64(r.sums().All.Value)) / 100
}

func (r *Report) pageTiers(costs []profile.TierCost) []pageTier {
	tiers := make([]pageTier, len(costs))
	for i, t := range costs {
		tiers[i] = pageTier{t.Tier, r.weight(t.Value)}
	}
	return tiers
}

func (r *Report) pageData() pageData {
	all := r.sums().All
	data := pageData{Total: r.weight(all.Value), Tiers: r.pageTiers(r.sums().Tiers), Functions: make([]pageFunction, len(r.sums().Functions))}
	if r.judge.Unit == profile.Nanoseconds && all.Count > 0 {
		data.Millis = float64(all.Value) / float64(all.Count) / 1e6
	}
	rank := make([]int, len(r.judge.Rows))
	sources := sources{bundle: r.bundle, files: map[string][]string{}}
	notes := r.notes()
	listed := r.listed()
	for i, c := range r.sums().Functions {
		rank[c.ID] = i
		f := &data.Functions[i]
		*f = pageFunction{Name: text.Line(c.Label()), Place: r.place(c.Function),
			Self: r.weight(c.Self.Value), Total: r.weight(c.Total.Value), Tiers: r.pageTiers(c.Tiers)}
		if listed[c.ID] {
			f.Listings, f.Notes = r.listings(c.Function, notes[c.Function], &sources)
		}
	}
	data.Flame = r.flame(rank)
	return data
}
