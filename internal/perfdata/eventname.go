package perfdata

import (
	"fmt"
	"regexp"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

// The names that `perf list` gives the generic events, by config.
var (
	hardwareNames = []string{"cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses",
		"bus-cycles", "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles"}
	softwareNames = []string{"cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations",
		"minor-faults", "major-faults", "alignment-faults", "emulation-faults", "dummy"}
)

var (
	// A CPU with mixed cores has one event for each kind, such as cpu_atom/cycles/P.
	coreEvent = regexp.MustCompile(`^(?:cpu(?:_[a-z]+)?|armv\d+_\w+|apple_\w+)/([^/,=]+)[^/]*/\w*$`)
	// Modifiers and settings, as in cycles:Pu and cpu-clock/period=1000/u.
	eventSuffix = regexp.MustCompile(`(:[ukhpPGHSDIWebR]+|/[^/]*=[^/]*/\w*)$`)
)

// Name returns the event's name without its modifiers, such as "cycles". The
// events that count one thing on different kinds of core share a name.
func (e *Event) Name() string { return e.name }

// Clock reports whether the periods are nanoseconds of CPU time.
func (e *Event) Clock() bool {
	return e.kind == unix.PERF_TYPE_SOFTWARE && e.config <= unix.PERF_COUNT_SW_TASK_CLOCK
}

// UserOnly reports whether the event leaves out what happens in the kernel.
func (e *Event) UserOnly() bool { return e.flags&unix.PerfBitExcludeKernel != 0 }

// RegisterMask has a bit for each of a sample's Registers, numbered as in the
// architecture's asm/perf_regs.h.
func (e *Event) RegisterMask() uint64 { return e.registerMask }

func (e *Event) genericName() string {
	// The upper half of a hardware event's config says which kind of core.
	if id := uint32(e.config); e.kind == unix.PERF_TYPE_HARDWARE && uint64(id) < uint64(len(hardwareNames)) {
		return hardwareNames[id]
	}
	if e.kind == unix.PERF_TYPE_SOFTWARE && e.config < uint64(len(softwareNames)) {
		return softwareNames[e.config]
	}
	return fmt.Sprintf("event-%d-%#x", e.kind, e.config)
}

func plainName(name string) string {
	if match := coreEvent.FindStringSubmatch(name); match != nil && match[1] != "event" {
		name = match[1]
	} else if match != nil {
		return name
	}
	return eventSuffix.ReplaceAllString(name, "")
}

// nameEvents reads HEADER_EVENT_DESC, which lists the events in their order.
func (f *File) nameEvents() {
	c := cursor.New(f.features[featureEventDesc])
	count, attrSize := c.U32(), c.U32()
	for _, e := range f.Events {
		c.Bytes(uint64(attrSize))
		ids := c.U32()
		e.fullName = cString(c.Bytes(uint64(c.U32())))
		c.Bytes(8 * uint64(ids))
		if c.Err() != nil || int(count) != len(f.Events) || e.fullName == "" {
			e.fullName = e.genericName()
		}
		e.name = plainName(e.fullName)
	}
}
