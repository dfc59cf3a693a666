package perfdata

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

// portableAttrSize is that of perf_event_attr from Linux 4.1 to 5.4.
const portableAttrSize = unix.PERF_ATTR_SIZE_VER5

// Budget is how many samples a recording keeps.
const Budget = 500_000

// An Unwinder turns a sample's registers and stack copy into a call chain.
type Unwinder interface {
	// Observe gets each record that is not a sample, in the order of time.
	Observe(r Record, time uint64) error
	// Chain appends the sample's whole chain to dst, with perf's context markers.
	Chain(s *Sample, dst []uint64) []uint64
}

// KernelChains is the Unwinder that keeps the chain which the kernel found.
type KernelChains struct{}

// Observe does nothing.
func (KernelChains) Observe(Record, uint64) error { return nil }

// Chain appends s.Callchain.
func (KernelChains) Chain(s *Sample, dst []uint64) []uint64 {
	for word := range slices.Chunk(s.Callchain, 8) {
		dst = append(dst, le.Uint64(word))
	}
	return dst
}

// Compacted counts samples. If Kept is below Taken, each stands for several.
type Compacted struct{ Taken, Kept int64 }

// Compact reads in once, and writes a new recording to the path out: in the order
// of time, with call chains in place of registers and stack copies, and without
// perf's command line. The file can be read at any moment, as after a kill.
//
// Past the budget, fewer and fewer samples are unwound and written, with longer
// periods. A last pass then leaves the budget's number, with equal periods.
func Compact(in *File, out string, budget int, unwinder Unwinder) (Compacted, error) {
	headers, err := in.compactHeaders()
	if err != nil {
		return Compacted{}, err
	}
	w, err := newWriter(out, headers)
	if err != nil {
		return Compacted{}, err
	}
	c := &compactor{in: in, out: w, budget: float64(budget), unwinder: unwinder, tallies: map[*Event]*tally{}}
	for _, e := range in.Events {
		c.tallies[e] = &tally{thinner: newThinner()}
	}
	c.deferred = deferrals{in: in, emit: c.writeSample}
	err = in.ordered(c.add, w.out.Flush)
	if err = errors.Join(err, c.deferred.releaseAll(), w.close()); err != nil || c.Taken <= int64(budget) {
		return c.Compacted, err
	}
	return c.Compacted, c.level(out)
}

type compactor struct {
	Compacted
	in       *File
	out      *writer
	budget   float64
	unwinder Unwinder
	tallies  map[*Event]*tally
	deferred deferrals

	sample Sample
	chain  []uint64
	record []byte
}

// A tally is what one event has given so far.
type tally struct {
	*thinner
	taken, periods float64
}

// compactHeaders returns the headers for the samples that Compact writes.
func (f *File) compactHeaders() (*File, error) {
	const deferFlags = 3 << 38
	out := &File{features: f.features}
	// A perf refuses attributes that are longer than its own, even if only by zeros.
	size := len(f.Events[0].attr)
	needsMore := func(e *Event) bool { return len(bytes.TrimRight(e.attr, "\x00")) > portableAttrSize }
	if !slices.ContainsFunc(f.Events, needsMore) {
		size = min(size, portableAttrSize)
	}
	for _, e := range f.Events {
		if len(e.attr) < unix.PERF_ATTR_SIZE_VER3 || len(e.attr) != len(f.Events[0].attr) ||
			len(e.attr) > maxRecordSize/2 {
			return nil, errors.New("the recording's events are damaged, or older than Linux 3.7")
		}
		fields := e.sampleType&^(unix.PERF_SAMPLE_REGS_USER|unix.PERF_SAMPLE_STACK_USER) | unix.PERF_SAMPLE_PERIOD
		if e.chained() {
			fields |= unix.PERF_SAMPLE_CALLCHAIN
		}
		attr := slices.Clone(e.attr[:size])
		le.PutUint32(attr[4:], uint32(size))
		le.PutUint64(attr[24:], fields)
		le.PutUint64(attr[40:], e.flags&^(unix.PerfBitExcludeCallchainUser|deferFlags))
		clear(attr[80:92]) // which registers, and how much stack
		compact := newEvent(attr, e.ids)
		compact.fullName = e.fullName
		out.Events = append(out.Events, compact)
	}
	for feature, body := range out.features {
		if len(body) == 0 || feature == featureCmdline || feature == featureCompressed || feature == featureAuxtrace {
			out.features[feature] = nil
		}
	}
	out.describeEvents()
	return out, nil
}

func (e *Event) chained() bool {
	return e.sampleType&(unix.PERF_SAMPLE_CALLCHAIN|unix.PERF_SAMPLE_STACK_USER) != 0
}

func (c *compactor) add(r Record, time uint64) error {
	switch r.Type() {
	case TypeSample:
		return c.addSample(r)
	case TypeDeferredCallchain:
		return c.deferred.complete(r)
	case typeHeaderAttr, typeHeaderFeature, typeTracingData, typeEventUpdate, TypeAuxtraceInfo, typeAuxtrace:
		return nil // The headers say it, or it is a hardware trace, of which we make no profile.
	case TypeExit:
		if task, err := r.Task(); err == nil {
			if err := c.deferred.release(task.TID, nil, time); err != nil {
				return err
			}
		}
	}
	if err := c.unwinder.Observe(r, time); err != nil {
		return err
	}
	return c.out.write(r)
}

func (c *compactor) addSample(r Record) error {
	s := &c.sample
	if err := c.in.Sample(r, s); err != nil {
		return fmt.Errorf("sample %d is damaged: %w", c.Taken+1, err)
	}
	c.Taken++
	t, share := c.tallies[s.Event], c.budget/float64(c.Taken)
	t.taken, t.periods = t.taken+1, t.periods+float64(s.Period)
	if !t.pick(share) {
		return nil
	}
	if share < 1 {
		s.Period = uint64(math.Round(float64(s.Period) / share))
	}
	if held, err := c.deferred.hold(r, s); held || err != nil {
		return err
	}
	return c.writeSample(r, s)
}

// writeSample writes r with the time, period and chain of s.
func (c *compactor) writeSample(r Record, s *Sample) error {
	e := s.Event
	counts, extras, rest := e.otherFields(r)
	out := c.record[:0]
	out = append(out, r[:e.fixedEnd]...)
	if e.period != 0 {
		out = out[:e.period]
	}
	if e.time != 0 {
		le.PutUint64(out[e.time:], s.Time)
	}
	out = append(le.AppendUint64(out, s.Period), counts...)
	if e.chained() {
		c.chain = c.unwinder.Chain(s, c.chain[:0])
		room := (maxRecordSize - 16 - len(out) - len(extras) - len(rest)) / 8
		chain := c.chain[:max(0, min(room, len(c.chain)))]
		out = appendWords(le.AppendUint64(out, uint64(len(chain))), chain...)
	}
	c.record = append(append(out, extras...), rest...)
	if len(c.record) >= maxRecordSize {
		return fmt.Errorf("sample %d leaves no room for its period", c.Taken)
	}
	le.PutUint16(c.record[6:], uint16(len(c.record)))
	c.Kept++
	return c.out.write(c.record)
}

// otherFields returns what a sample has before its chain, between that and its
// registers, and after its stack.
func (e *Event) otherFields(r Record) (counts, extras, rest []byte) {
	fields := r[e.fixedEnd:]
	c := cursor.New(fields)
	at := e.readVariable(&c, new(Sample))
	return fields[:at.chain], fields[at.afterChain:at.registers], c.Rest()
}

// level thins the file at path to the budget, in samples of equal periods.
func (c *compactor) level(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	uneven, err := Open(file, info.Size())
	if err != nil {
		return err
	}
	tallies := map[*Event]*tally{}
	for i, e := range uneven.Events {
		tallies[e] = c.tallies[c.in.Events[i]]
	}
	w, err := newWriter(path+".even", uneven)
	if err != nil {
		return err
	}
	defer os.Remove(w.file.Name())
	var kept int64
	err = uneven.Scan(func(s *Scanner) error {
		for r := s.Next(); r != nil; r = s.Next() {
			if r.Type() == TypeSample {
				e := uneven.event(r)
				t, period := tallies[e], float64(le.Uint64(r[e.period:]))
				even := t.periods / t.taken * float64(c.Taken) / c.budget
				if !t.pick(period / even) {
					continue
				}
				le.PutUint64(r[e.period:], uint64(math.Round(max(period, even))))
				kept++
			} else if r.Type() == TypeFinishedRound {
				continue
			}
			if err := w.write(r); err != nil {
				return err
			}
		}
		return nil
	})
	if err := errors.Join(err, w.close()); err != nil {
		return err
	}
	c.Kept = kept
	return os.Rename(w.file.Name(), path)
}
