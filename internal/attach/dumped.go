package attach

import (
	"os"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
)

// dumped knows which functions a process has put in the dumps that it maps: its
// own, or the daemon's by way of the socket.
type dumped struct {
	files map[fileID]*dumpTail
	// stale makes the next question read what has been added to the files.
	stale bool
	// balance counts each extent's loads in the dumps, less its announcements.
	// What we write to a dump that is read here thereby cancels out.
	balance map[extent]int
}

type extent struct{ addr, size uint64 }

type dumpTail struct {
	*os.File
	index *dumpfile.Index // nil until the header is there
}

// add takes over a file.
func (d *dumped) add(file *os.File) {
	id, err := identify(file)
	id = fileID{device: id.device, inode: id.inode} // it grows
	if err != nil || d.files[id] != nil {
		file.Close()
		return
	}
	if d.files == nil {
		d.files, d.balance = map[fileID]*dumpTail{}, map[extent]int{}
	}
	d.files[id], d.stale = &dumpTail{File: file}, true
}

// has reports whether an announced function is in a dump. Ask once for each.
func (d *dumped) has(e extent) bool {
	if len(d.files) == 0 {
		return false
	}
	if d.stale {
		d.stale = false
		for _, tail := range d.files {
			d.read(tail)
		}
	}
	return d.count(e, -1) >= 0
}

func (d *dumped) count(e extent, change int) int {
	n := d.balance[e] + change
	if d.balance[e] = n; n == 0 {
		delete(d.balance, e)
	}
	return n
}

func (d *dumped) read(tail *dumpTail) {
	counted := 0
	if tail.index != nil {
		counted = len(tail.index.Loads)
		_ = tail.index.Update() // code that is not known to be dumped is written again, which is harmless
	} else if tail.index, _ = dumpfile.New(tail.Name(), tail, nil, nil); tail.index == nil {
		return
	}
	for _, l := range tail.index.Loads[counted:] {
		d.count(extent{l.Addr, uint64(l.Size)}, 1)
	}
}

func (d *dumped) close() {
	for _, tail := range d.files {
		tail.Close()
	}
}
