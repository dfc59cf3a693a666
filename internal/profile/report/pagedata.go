package report

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/runtimes"
	"github.com/perfspewd/perfspewd/internal/text"
)

// pageData is the JSON that the page reads. page/types.d.ts describes it.
type pageData struct {
	Unit      string        `json:"unit"`
	Slice     int64         `json:"slice"`
	Slices    int           `json:"slices"`
	Runs      int           `json:"runs"`
	NoSources bool          `json:"noSources"`
	Kinds     []string      `json:"kinds"`
	Tiers     []string      `json:"tiers"`
	Files     []string      `json:"files"`
	Processes []pageProcess `json:"processes"`
	Threads   []pageThread  `json:"threads"`
	Frames    pageFrames    `json:"frames"`
	Details   []pageDetail  `json:"details"`

	charges      []pageCharge
	compilations [][4]int // The slice, the frame, the tier and the process + 1.
}

type pageProcess struct {
	Name string `json:"name"`
	PID  int    `json:"pid"`
	Run  int    `json:"run"`
}

type pageThread struct {
	Name    string `json:"name"`
	TID     int    `json:"tid"`
	Process int    `json:"process"`
}

// pageFrames has a column for each fact about the frames of a profile.Tree.
type pageFrames struct {
	Labels []string `json:"labels"`
	// These end with the functions.
	Kinds []int `json:"kinds"`
	Files []int `json:"files"`
	Lines []int `json:"lines"`
}

type pageDetail struct {
	Frame    int       `json:"frame"`
	Listings []listing `json:"listings,omitempty"`
	Notes    []note    `json:"notes,omitempty"` // Those that no listed line has.
}

// pageCharge is a profile.Charge as indexes. helper is 1 + a frame, or 0.
type pageCharge struct{ kind, tier, frame, helper, file, line int32 }

// A table numbers values as it meets them.
type table[T comparable] struct {
	values []T
	index  map[T]int
}

func newTable[T comparable]() *table[T] { return &table[T]{values: []T{}, index: map[T]int{}} }

func (t *table[T]) id(value T) int {
	id, ok := t.index[value]
	if !ok {
		id = len(t.values)
		t.index[value], t.values = id, append(t.values, value)
	}
	return id
}

// pageData also returns the index of each sample's charge.
func (r *Report) pageData() (*pageData, []int32) {
	j := r.judge
	data := &pageData{Unit: text.Line(j.Event), Runs: j.Runs(), NoSources: r.bundle.NoSources, Threads: []pageThread{}}
	if j.Unit == profile.Nanoseconds {
		data.Unit = j.Unit
	}
	for kind := range runtimes.NumKinds {
		data.Kinds = append(data.Kinds, runtimes.Kind(kind).String())
	}
	tiers, files, processes := newTable[string](), newTable[string](), newTable[pageProcess]()
	for _, t := range r.sums().Tiers {
		tiers.id(t.Tier)
	}
	for _, t := range j.Threads {
		process := processes.id(pageProcess{text.Line(t.Process), t.PID, t.Run})
		data.Threads = append(data.Threads, pageThread{text.Line(t.Name), t.TID, process})
	}
	for _, f := range j.Rows {
		data.Frames.Kinds = append(data.Frames.Kinds, int(j.Kind(f)))
		data.Frames.Files = append(data.Frames.Files, files.id(f.Origin))
		data.Frames.Lines = append(data.Frames.Lines, f.Line)
	}
	data.Details = r.details(files)
	chargeOf := r.charges(data, tiers, files)
	r.timeline(data, tiers, processes.values)
	for _, label := range r.tree().Labels {
		data.Frames.Labels = append(data.Frames.Labels, text.Line(label))
	}
	for i, file := range files.values {
		files.values[i] = displayPath(file)
	}
	data.Tiers, data.Files, data.Processes = tiers.values, files.values, processes.values
	return data, chargeOf
}

func (r *Report) charges(data *pageData, tiers, files *table[string]) []int32 {
	charges, known := newTable[pageCharge](),
		make(map[profile.Charge]int32, min(len(r.samples), len(r.judge.Locations)))
	chargeOf := make([]int32, len(r.samples))
	for i, s := range r.samples {
		c := r.judge.Charge(s)
		id, ok := known[c]
		if !ok {
			charge := pageCharge{kind: int32(c.Kind), tier: int32(tiers.id(c.Tier())), frame: int32(c.Function.ID)}
			if c.Helper != nil {
				charge.helper = int32(1 + c.Helper.ID)
			}
			if c.Frame.Function == c.Function && c.Frame.Line > 0 {
				charge.file, charge.line = int32(files.id(c.Frame.File)), int32(c.Frame.Line)
			}
			id = int32(charges.id(charge))
			known[c] = id
		}
		chargeOf[i] = id
	}
	data.charges = charges.values
	return chargeOf
}

func (r *Report) timeline(data *pageData, tiers *table[string], processes []pageProcess) {
	var last time.Duration
	for _, s := range r.judge.Samples {
		last = max(last, s.Time)
	}
	slice := profile.SliceOf(max(last, r.judge.Duration))
	data.Slice, data.Slices = slice.Milliseconds(), int(last/slice)+1

	byPID := map[[2]int]int{} // A compilation counts for the last program that its process ran.
	for i, p := range processes {
		byPID[[2]int{p.Run, p.PID}] = 1 + i
	}
	for _, c := range r.judge.Compilations {
		tier, f := r.judge.Compiled(c)
		if f != nil && f.Role.Kind != runtimes.Helper && !runtimes.Interpreted(tier) && c.Time >= 0 && c.Time <= last {
			data.compilations = append(data.compilations,
				[4]int{int(c.Time / slice), f.ID, tiers.id(tier), byPID[[2]int{c.Run, c.PID}]})
		}
	}
}

// writeNumbers writes all that grows with the samples, as varints, in gzip, in base64. page/profile.js reads them.
func (r *Report) writeNumbers(w io.Writer, data *pageData, chargeOf []int32) error {
	encoder := base64.NewEncoder(base64.StdEncoding, w)
	zw, err := gzip.NewWriterLevel(encoder, gzip.BestSpeed)
	if err != nil {
		return err
	}
	var out []byte
	put := func(numbers ...int) {
		for _, n := range numbers {
			out = binary.AppendUvarint(out, uint64(n))
		}
		if len(out) >= 1<<17 {
			_, _ = zw.Write(out) // Close returns the first error.
			out = out[:0]
		}
	}
	tree := r.tree()
	put(len(data.charges), len(data.compilations), len(r.samples), len(tree.Paths))
	for _, c := range data.charges {
		put(int(c.kind), int(c.tier), int(c.frame), int(c.helper), int(c.file), int(c.line))
	}
	for _, c := range data.compilations {
		put(c[:]...)
	}
	slice := time.Duration(data.Slice) * time.Millisecond
	previous := int32(0)
	for _, i := range byPath(tree) {
		s, path := r.samples[i], tree.PathOf[i]
		put(int(path-previous), int(chargeOf[i]), int(s.Thread), int(s.Time/slice), int(s.Value))
		previous = path
	}
	nodes := 0
	for path, frames := range tree.All() {
		own := frames[path.Shared:]
		put(int(path.Shared), len(own))
		for _, frame := range own {
			out = binary.AppendUvarint(out, uint64(frame))
		}
		nodes += len(own)
	}
	_, _ = zw.Write(binary.LittleEndian.AppendUint32(out, uint32(nodes)))
	return errors.Join(zw.Close(), encoder.Close())
}

// byPath returns the samples' indexes in the order of their paths, in which the page sums them fastest.
func byPath(tree *profile.Tree) []int32 {
	next := make([]int32, len(tree.Paths)+1)
	for _, path := range tree.PathOf {
		next[path+1]++
	}
	for path := range tree.Paths {
		next[path+1] += next[path]
	}
	order := make([]int32, len(tree.PathOf))
	for i, path := range tree.PathOf {
		order[next[path]] = int32(i)
		next[path]++
	}
	return order
}
