package perfdata

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// contextDeferred and a cookie end a chain whose user half is still to come.
	contextDeferred = 1<<64 - 640
	contextUser     = 1<<64 + unix.PERF_CONTEXT_USER

	// maxDeferred is how many samples of one thread may wait.
	maxDeferred = 1024
)

// deferrals joins the halves of call chains. Newer kernels can put off the
// user half until the thread leaves the kernel.
type deferrals struct {
	in      *File
	emit    func(Record, *Sample) error
	waiting map[uint32][]deferral // by thread
	newest  uint64
}

type deferral struct {
	record         Record
	period, cookie uint64
}

// hold keeps a sample if it lacks its user half.
func (d *deferrals) hold(r Record, s *Sample) (bool, error) {
	d.newest = s.Time
	end := len(s.Callchain) - 16
	if end < 0 || le.Uint64(s.Callchain[end:]) != contextDeferred {
		return false, nil
	}
	if d.waiting == nil {
		d.waiting = map[uint32][]deferral{}
	}
	d.waiting[s.TID] = append(d.waiting[s.TID], deferral{slices.Clone(r), s.Period, le.Uint64(s.Callchain[end+8:])})
	if len(d.waiting[s.TID]) < maxDeferred {
		return true, nil
	}
	return true, d.release(s.TID, nil, s.Time)
}

// complete takes a record of TypeDeferredCallchain.
func (d *deferrals) complete(r Record) error {
	var user Sample
	if err := d.in.Sample(r, &user); err != nil {
		return err
	}
	cookie := le.Uint64(r[recordHeaderSize:])
	return d.release(user.TID, map[uint64][]byte{cookie: user.Callchain}, user.Time)
}

// release emits a thread's samples, each with the user half of its cookie if
// there is one. They take the time of now, which keeps the recording in order.
func (d *deferrals) release(tid uint32, halves map[uint64][]byte, now uint64) error {
	d.newest = now
	waiting := d.waiting[tid]
	delete(d.waiting, tid)
	for _, w := range waiting {
		var s Sample
		if err := d.in.Sample(w.record, &s); err != nil {
			return err
		}
		s.Time, s.Period, s.Callchain = now, w.period, s.Callchain[:len(s.Callchain)-16]
		if user := halves[w.cookie]; len(user) > 0 {
			s.Callchain = slices.Concat(s.Callchain, appendWords(nil, contextUser), user)
		}
		if err := d.emit(w.record, &s); err != nil {
			return err
		}
	}
	return nil
}

func (d *deferrals) releaseAll() error {
	for _, tid := range slices.Sorted(maps.Keys(d.waiting)) {
		if err := d.release(tid, nil, d.newest); err != nil {
			return err
		}
	}
	return nil
}
