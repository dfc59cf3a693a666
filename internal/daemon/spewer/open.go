package spewer

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"time"

	"github.com/perfspewd/perfspewd/internal/daemon/mapfile"
	"github.com/perfspewd/perfspewd/internal/daemon/safefile"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/internal/proc"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/jitdump"
	"github.com/perfspewd/perfspewd/lock"
	"github.com/perfspewd/perfspewd/perfmap"
)

// ownerOf returns who gets a process's files. Only root can give files away.
func ownerOf(p *proc.Process) safefile.Owner {
	if os.Geteuid() == 0 {
		return safefile.Owner{UID: p.UID, GID: p.GID}
	}
	return safefile.Owner{UID: os.Geteuid(), GID: os.Getegid()}
}

// Open makes the files of a process, or goes on with those that an earlier
// daemon left for it. There must be one Output per pid at a time.
func (s *Spewer) Open(p *proc.Process, machine elf.Machine) (*Output, error) {
	home, err := s.home(ownerOf(p))
	if err != nil {
		return nil, err
	}
	o := &Output{spewer: s, account: s.account(p.UID, home.Path(".")), process: p, machine: machine, dir: home,
		history: history{last: map[uint32]uint64{}}, attached: map[uint32]bool{}, irFiles: map[string]*irFile{}}
	o.account.doubt() // `clean` may have made room for this very process
	retired, started := mapfile.Retired{}, p.Started()
	if info, err := os.Lstat(perfmap.Path(p.PID)); err == nil && !info.ModTime().Before(started) {
		// If the pid was reused at once, the last process's map does not look old.
		findPair(home, p.PID, func(old *pair) bool {
			if !old.identity().Same(p.Identity) {
				defer o.account.scans.take()()
				_ = old.retireOwnLines(home.Owner, retired, s.progress, noLine) // as far as it can be read
			}
			return false
		})
	}
	if err := o.openFiles(retired); err != nil {
		o.closeFiles()
		return nil, err
	}
	if o.history.functions > 0 {
		started = time.Time{} // the map is known to be this process's
	}
	if o.openMap(retired, started) {
		o.settle(false)
	}
	o.sweep()
	return o, nil
}

func (o *Output) openMap(retired mapfile.Retired, started time.Time) bool {
	if o.process.Replaced() {
		o.mapErr = errors.New("its pid has passed to another process")
		return false
	}
	if o.perfMap, o.mapErr = mapfile.Open(o.process.PID, o.dir.Owner, started, retired); o.mapErr == nil && o.symbols.Len() > 0 {
		o.perfMap.FallBehind()
	}
	return o.mapErr == nil
}

// openFiles puts the files in the user's home if their names are free there.
// A process whose pid is reused, or that has a second pid in a namespace, gets
// a directory of its own.
func (o *Output) openFiles(retired mapfile.Retired) error {
	p := o.process
	own := fmt.Sprintf("%s%d-%d-%d", processPrefix, p.PID, p.StartTicks, p.Inode)
	if p.StartTicks == 0 { // it died before we could ask
		if name, found := findPair(o.dir, p.PID, func(found *pair) bool { return found.identity().Same(p.Identity) }); found != nil {
			found.close()
			own = name
		}
	}
	if _, err := o.dir.Lstat(own); err != nil && p.InnerPID == p.PID {
		if err := o.resumeOrCreate(retired); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	sub, err := makeSub(o.dir, own, o.dir.Owner)
	if err != nil {
		return err
	}
	o.dir.Close()
	o.dir = sub
	return o.resumeOrCreate(retired)
}

// resumeOrCreate fails with fs.ErrExist if the names are someone else's.
func (o *Output) resumeOrCreate(retired mapfile.Retired) (err error) {
	old, err := openPair(o.dir, o.process.PID, os.O_RDWR)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = o.createSide()
	case errors.Is(err, safefile.ErrForeign), errors.Is(err, sidefile.ErrNotSideFile), errors.Is(err, jitdump.ErrNotDump), errors.Is(err, jitdump.ErrTorn):
		return fs.ErrExist
	case err != nil:
		return err
	case old.identity().Same(o.process.Identity):
		o.pair = *old
		err = o.recover(retired)
	default:
		old.close()
		return fs.ErrExist
	}
	if err == nil {
		err = lock.File(o.side.handle) // keeps `clean` away
	}
	if err == nil && o.dump.handle == nil {
		err = o.createDump()
	}
	return err
}

func (o *Output) createSide() error {
	p := o.process
	o.dump, o.side = file{name: dumpfile.DumpName(p.PID)}, file{name: dumpfile.SideName(p.PID)}
	if _, err := o.dir.Lstat(o.dump.name); err == nil {
		return fs.ErrExist
	}
	o.header = sidefile.Header{PID: uint32(p.PID), Token: rand.Uint64() | 1, Created: wire.Now(),
		StartTicks: p.StartTicks, Inode: p.Inode, BootID: p.BootID}
	header := o.header.Append(nil)
	o.latestAt = int64(len(header))
	return o.create(&o.side, o.latest.Append(header))
}

// createDump writes the header at once: a dump without one fails the whole of `perf inject`.
func (o *Output) createDump() error {
	return o.create(&o.dump, jitdump.Header{Machine: o.machine, PID: o.header.PID, Timestamp: o.header.Created}.Append(nil))
}

func (o *Output) create(f *file, header []byte) (err error) {
	f.handle, err = o.dir.Publish(f.name, header, false)
	f.size = int64(len(header))
	return err
}

// Markers opens the dump read-only under each name that the process must map.
// perf wants the inner pid in the name while a namespaced process lives, and
// the outer one after it has exited.
func (o *Output) Markers() (files []*os.File, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	names := []string{o.dump.name}
	if inner := dumpfile.DumpName(o.process.InnerPID); inner != o.dump.name {
		names = append(names, inner)
		if _, err := o.dir.Lstat(inner); err != nil {
			if err := errors.Join(o.note(sidefile.File{Name: inner}), lock.Do(func(g lock.Guard) error { return o.dir.Link(g, o.dump.name, inner) })); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range names {
		f, err := o.dir.OpenLinked(name, os.O_RDONLY)
		if err != nil {
			wire.CloseFiles(files)
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}
