package perfdata

import (
	"time"

	"golang.org/x/sys/unix"
)

// Describe returns the headers of a recording that starts now on this machine,
// of one event that is stamped with CLOCK_MONOTONIC. It has no records to scan.
func Describe(attr []byte) (*File, error) {
	f := &File{Pipe: true, Events: []*Event{newEvent(attr, nil)}}
	var machine unix.Utsname
	var now unix.Timespec
	if err := unix.Uname(&machine); err != nil {
		return nil, err
	}
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		return nil, err
	}
	const clockDataVersion = 1
	f.features[featureClockData] = appendWords(nil, pair(clockDataVersion, unix.CLOCK_MONOTONIC),
		uint64(time.Now().UnixNano()), uint64(now.Nano()))
	f.features[featureRelease] = appendString(nil, cString(machine.Release[:]))
	f.features[featureArch] = appendString(nil, cString(machine.Machine[:]))
	f.nameEvents()
	f.describeEvents()
	return f, nil
}

// describeEvents writes HEADER_EVENT_DESC.
func (f *File) describeEvents() {
	desc := appendWords(nil, pair(uint32(len(f.Events)), uint32(len(f.Events[0].attr))))
	for _, e := range f.Events {
		desc = le.AppendUint32(append(desc, e.attr...), uint32(len(e.ids)/8))
		desc = append(appendString(desc, e.fullName), e.ids...)
	}
	f.features[featureEventDesc] = desc
}

// AppendName adds a COMM record for a thread that ran before the recording.
func (f *File) AppendName(dst []byte, pid, tid uint32, name string) []byte {
	return appendRecord(dst, TypeComm, 0, appendWords(nil, pair(pid, tid)), padded(name), f.trailer(pid, tid, 0))
}

// AppendKernelMapping adds the MMAP record from which perf learns where the
// kernel's symbol _stext was. That is zero if the kernel hides its addresses.
func (f *File) AppendKernelMapping(dst []byte, text uint64) []byte {
	const noProcess = 1<<32 - 1
	size := ^text
	if text == 0 {
		size = 0
	}
	return appendRecord(dst, TypeMmap, unix.PERF_RECORD_MISC_KERNEL,
		appendWords(nil, pair(noProcess, 0), text, size, text),
		padded("[kernel.kallsyms]_stext"), f.trailer(noProcess, 0, 0))
}

// AppendLost adds a LOST record.
func (f *File) AppendLost(dst []byte, count uint64) []byte {
	return appendRecord(dst, TypeLost, 0, appendWords(nil, 0, count), f.trailer(0, 0, 0))
}

// AppendRound ends a round: a promise that no later record is older than the
// newest one before the last round's end.
func AppendRound(dst []byte) []byte { return appendRecord(dst, TypeFinishedRound, 0) }

// trailer is the sample_id that ends a record which no event wrote.
func (f *File) trailer(pid, tid uint32, timestamp uint64) []byte {
	e := f.Events[0]
	trailer := make([]byte, e.trailerSize)
	if f.Timed() {
		le.PutUint64(trailer[len(trailer)-e.trailerPID:], pair(pid, tid))
		le.PutUint64(trailer[len(trailer)-e.trailerTime:], timestamp)
	}
	return trailer
}

func appendRecord(dst []byte, kind Type, misc uint16, parts ...[]byte) []byte {
	start := len(dst)
	dst = le.AppendUint64(dst, pair(uint32(kind), uint32(misc)))
	for _, part := range parts {
		dst = append(dst, part...)
	}
	le.PutUint16(dst[start+6:], uint16(len(dst)-start))
	return dst
}

func appendWords(dst []byte, words ...uint64) []byte {
	for _, word := range words {
		dst = le.AppendUint64(dst, word)
	}
	return dst
}

func appendString(dst []byte, s string) []byte {
	text := padded(s)
	return append(le.AppendUint32(dst, uint32(len(text))), text...)
}

func padded(s string) []byte { return append([]byte(s), make([]byte, 8-len(s)%8)...) }

func pair(low, high uint32) uint64 { return uint64(low) | uint64(high)<<32 }
