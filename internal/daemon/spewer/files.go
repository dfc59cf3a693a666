package spewer

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/perfspewd/perfspewd/internal/daemon/mapfile"
	"github.com/perfspewd/perfspewd/internal/daemon/safefile"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/internal/proc"
	"github.com/perfspewd/perfspewd/jitdump"
	"github.com/perfspewd/perfspewd/lock"
)

// A file grows by whole batches.
type file struct {
	name   string
	handle *os.File // nil until it is made
	size   int64    // of the batches that were written whole
}

// content reads the file from its start, and past size.
func (f *file) content() io.Reader { return io.NewSectionReader(f.handle, 0, math.MaxInt64) }

// trim cuts off what follows the last whole batch.
func (f *file) trim() error {
	return lock.Do(func(g lock.Guard) error { return safefile.Truncate(g, f.handle, f.size) })
}

// A pair is a dump and its side file.
type pair struct {
	dump, side file
	header     sidefile.Header
	latest     sidefile.Latest
	latestAt   int64 // 0 if the side file has no such record
}

// openPair opens the files of a pid in dir. The dump's handle is nil if there is only a side file.
func openPair(dir *safefile.Dir, pid, flag int) (*pair, error) {
	p := &pair{dump: file{name: dumpfile.DumpName(pid)}, side: file{name: dumpfile.SideName(pid)}}
	var err error
	if p.side.handle, err = dir.Open(p.side.name, flag); err != nil {
		return nil, err
	}
	side, err := sidefile.NewReader(p.side.content())
	if err == nil && int(side.Header.PID) != pid {
		err = sidefile.ErrNotSideFile
	}
	if err == nil {
		p.header = side.Header
		if first, _ := side.Next(); first != nil { // none is as good as another
			if latest, ok := first.(sidefile.Latest); ok {
				p.latest, p.latestAt = latest, side.Offset()
			}
		}
		if p.dump.handle, err = dir.OpenLinked(p.dump.name, flag); errors.Is(err, os.ErrNotExist) {
			return p, nil
		}
	}
	if err == nil {
		err = p.checkDump()
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// checkDump makes sure that the dump was made together with the side file.
func (p *pair) checkDump() error {
	dump, err := jitdump.NewReader(bufio.NewReaderSize(p.dump.content(), jitdump.HeaderSize))
	if err == nil && (dump.Header.PID != p.header.PID || dump.Header.Timestamp != p.header.Created) {
		return fmt.Errorf("%s: %w", p.dump.handle.Name(), safefile.ErrForeign)
	}
	return err
}

func (p *pair) identity() proc.Identity {
	return proc.Identity{BootID: p.header.BootID, StartTicks: p.header.StartTicks, Inode: p.header.Inode}
}

func (p *pair) ownMap() mapfile.Stamp {
	return mapfile.Stamp{Size: p.latest.MapSize, Time: p.latest.MapTime}
}

func (p *pair) close() {
	p.dump.handle.Close()
	p.side.handle.Close()
}

// findPair looks for the files that match accepts, in home and in the pid's subdirectories.
func findPair(home *safefile.Dir, pid int, match func(*pair) bool) (dir string, found *pair) {
	try := func(dir *safefile.Dir) *pair {
		p, err := openPair(dir, pid, os.O_RDONLY)
		if err == nil && !match(p) {
			p.close()
			return nil
		}
		return p
	}
	if p := try(home); p != nil {
		return "", p
	}
	names, _ := home.Names() // what cannot be listed is not found
	for _, name := range names {
		if !strings.HasPrefix(name, fmt.Sprintf("%s%d-", processPrefix, pid)) {
			continue
		}
		if sub, err := home.Sub(name, home.Owner); err == nil {
			p := try(sub)
			sub.Close()
			if p != nil {
				return name, p
			}
		}
	}
	return "", nil
}
