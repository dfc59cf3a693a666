package perfscript

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/perfspewd/perfspewd/internal/objfile"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/text"
)

// maxLine is above the longest name that perf passes through.
const maxLine = 16 << 20

var (
	samplePattern = regexp.MustCompile(`^(.*?) +(-?\d+)/(-?\d+) +(\d+) +(\S+): *(.*)$`)
	lostPattern   = regexp.MustCompile(`^.* PERF_RECORD_LOST lost (\d+)$`)
	commPattern   = regexp.MustCompile(`^.* PERF_RECORD_COMM( exec)?: (.*):(\d+)/(\d+)$`)
	forkPattern   = regexp.MustCompile(`^.* PERF_RECORD_FORK\((\d+):\d+\):\((\d+):\d+\)$`)

	// Hybrid CPUs count one event under several names, such as cpu_atom/cycles:P/.
	eventPattern = regexp.MustCompile(`^(?:cpu\w*/)?(.*?)((?:[:/][ukhIGHpPSDWe]*)*)$`)
)

// event gathers the samples of one event.
type event struct {
	profile   *profile.Profile
	count     int64
	locations map[string]*profile.Location // By the line that perf printed.
}

// header is the first line of a sample.
type header struct {
	event *event
	profile.Thread
	value int64
	frame string // Only without call chains.
}

type parser struct {
	events    []*event
	byName    map[string]*event
	names     map[string]string // By symbol.
	processes map[int]string
	lost      int64

	// The first reading leaves out samples without frames, and a second adds only those.
	again   bool
	ordinal int
	empty   []int

	line    string // The last header: a thread's samples often share theirs.
	current header
	stack   []*profile.Location
	key     []byte
}

func newParser() *parser { return &parser{byName: map[string]*event{}, names: map[string]string{}} }

// read takes in the output of `perf script`.
func (p *parser) read(r io.Reader) error {
	p.processes, p.lost, p.ordinal = map[int]string{}, 0, 0
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 1<<20), maxLine)
	open := false
	for lines.Scan() {
		line := lines.Bytes()
		if len(line) > 0 && line[0] == '\t' {
			if open {
				p.addFrame(line)
			}
			continue
		}
		if open {
			p.endSample()
		}
		if open = len(line) > 0 && p.readHeader(line); open && p.current.frame != "" {
			p.addFrame([]byte(p.current.frame))
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("reading perf script's output: %w", err)
	}
	if open {
		p.endSample()
	}
	p.again = true
	return nil
}

func (p *parser) recording() *Recording {
	slices.SortStableFunc(p.events, func(a, b *event) int { return cmp.Compare(b.count, a.count) })
	recording := &Recording{Lost: p.lost}
	for _, e := range p.events {
		recording.Profiles = append(recording.Profiles, e.profile)
	}
	return recording
}

// readHeader reports whether the line starts a sample.
func (p *parser) readHeader(raw []byte) bool {
	if string(raw) == p.line {
		return true
	}
	line := string(raw)
	if strings.Contains(line, " PERF_RECORD_") {
		p.readSideEvent(line)
		return false
	}
	m := samplePattern.FindStringSubmatch(line)
	if m == nil {
		return false
	}
	p.line = line
	p.current = header{event: p.event(m[5]), frame: m[6], value: number(m[4]), Thread: profile.Thread{
		Name: text.Line(strings.TrimSpace(m[1])), PID: int(number(m[2])), TID: int(number(m[3])),
	}}
	return true
}

// readSideEvent follows the names of processes, as samples only name their thread.
func (p *parser) readSideEvent(line string) {
	if m := lostPattern.FindStringSubmatch(line); m != nil {
		p.lost += number(m[1])
	} else if m := commPattern.FindStringSubmatch(line); m != nil && m[3] == m[4] {
		// Runtimes rename their main thread, which does not rename the program.
		if pid := int(number(m[3])); m[1] != "" || p.processes[pid] == "" {
			p.processes[pid] = text.Line(m[2])
		}
	} else if m := forkPattern.FindStringSubmatch(line); m != nil {
		p.processes[int(number(m[1]))] = p.processes[int(number(m[2]))]
	}
}

// number reads digits that a pattern matched; too many give the largest value.
func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

func (p *parser) event(printed string) *event {
	if e := p.byName[printed]; e != nil {
		return e
	}
	match := eventPattern.FindStringSubmatch(printed)
	name, modifiers := match[1], match[2]
	i := slices.IndexFunc(p.events, func(e *event) bool { return e.profile.Event == name })
	if i < 0 {
		out := &profile.Profile{Event: name, Unit: "count", CutsUnknown: true, UserOnly: strings.Contains(modifiers, "u") && !strings.Contains(modifiers, "k")}
		if strings.HasSuffix(name, "-clock") {
			out.Unit = profile.Nanoseconds
		}
		i = len(p.events)
		p.events = append(p.events, &event{profile: out, locations: map[string]*profile.Location{}})
	}
	p.byName[printed] = p.events[i]
	return p.events[i]
}

func (p *parser) addFrame(line []byte) {
	e := p.current.event
	line = bytes.TrimLeft(line, "\t ")
	// A caller's address follows its call, and may belong to the next line. The
	// user code that the kernel interrupted is no caller.
	caller := len(p.stack) > 0 && (p.stack[len(p.stack)-1].Tier != profile.Kernel || bytes.HasPrefix(line, []byte("ffff")))
	p.key = append(p.key[:0], line...)
	if caller {
		p.key = append(p.key, 0)
	}
	l := e.locations[string(p.key)]
	if l == nil {
		object, offset, symbol := parseFrame(string(line))
		name, known := p.names[symbol]
		if !known {
			name = text.Line(objfile.Demangle(symbol))
			p.names[symbol] = name
		}
		if caller && offset > 0 {
			offset--
		}
		l = e.profile.AddLocation(object, offset, name)
		e.locations[string(p.key)] = l
	}
	// Code without frame pointers sends the unwinder to addresses outside any mapping.
	if len(p.stack) == 0 || l.Object != "[unknown]" {
		p.stack = append(p.stack, l)
	}
}

// parseFrame splits "ADDRESS SYMBOL (OBJECT[+0xOFFSET])". Both the symbol and
// the object may hold spaces and parentheses.
func parseFrame(line string) (object string, offset uint64, symbol string) {
	address, rest, _ := strings.Cut(line, " ")
	offset, _ = strconv.ParseUint(address, 16, 64)
	start := -1
	for _, opening := range []string{" (/", " ([", " (" + profile.JITObjects} {
		start = max(start, strings.LastIndex(rest, opening))
	}
	if start < 0 {
		return "[unknown]", offset, ""
	}
	symbol, object = rest[:start], strings.TrimSuffix(rest[start+2:], ")")
	if i := strings.LastIndex(object, "+0x"); i >= 0 {
		if inFile, err := strconv.ParseUint(object[i+3:], 16, 64); err == nil {
			object, offset = object[:i], inFile
		}
	}
	if symbol == "[unknown]" {
		symbol = ""
	}
	return object, offset, symbol
}

func (p *parser) endSample() {
	e, s := p.current.event, p.current.Thread
	p.ordinal++
	switch {
	case !p.again && len(p.stack) == 0:
		p.empty = append(p.empty, p.ordinal)
		return
	case p.again && (len(p.empty) == 0 || p.empty[0] != p.ordinal):
		p.stack = p.stack[:0]
		return
	case p.again:
		p.empty = p.empty[1:]
		if len(p.stack) == 0 {
			p.addFrame([]byte("0 [unknown] ([unknown])"))
		}
	}
	s.Process = cmp.Or(p.processes[s.PID], s.Name)
	stack := make([]profile.LocationID, len(p.stack))
	for i, l := range p.stack {
		stack[i] = l.ID
	}
	e.profile.AddSample(profile.Sample{Stack: e.profile.AddStack(stack...), Thread: e.profile.AddThread(s), Count: 1, Value: p.current.value})
	e.count++
	p.stack = p.stack[:0]
}
