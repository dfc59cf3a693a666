package runtimes

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/proc"
	"github.com/perfspewd/perfspewd/internal/wire"
)

var (
	// v8File also matches take-PID, by which the hook asks for help with a dump that it cannot move.
	v8File = regexp.MustCompile(`^(jit|take|isolate-0x[0-9a-f]+)-(\d+)(?:\.dump|-v8\.log)?$`)
	// v8Writes matches the flags by which a user may have asked for such a file.
	v8Writes = regexp.MustCompile(`--(?:prof|ll.prof|log|perf)`)
)

// HideFiles takes node's dump and log out of our working directory as soon as they
// appear. The hook would too, but only once node has started, and meanwhile the job's
// other processes would see both. stop returns once all dumps are in Dumps.
func (h *Host) HideFiles() (stop func()) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return func() {} // There is still the hook.
	}
	for _, dir := range []string{".", h.Dumps} {
		_, _ = unix.InotifyAddWatch(fd, dir, unix.IN_CREATE) // As above.
	}
	events, t := os.NewFile(uintptr(fd), "inotify"), &taker{Host: h, stopped: make(chan struct{})}
	t.Go(func() {
		buffer := make([]byte, 16<<10)
		for n, err := events.Read(buffer); err == nil; n, err = events.Read(buffer) {
			for rest := buffer[:n]; len(rest) > 0; {
				end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[unix.SizeofInotifyEvent-4:])
				t.created(unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end]))
				rest = rest[end:]
			}
		}
	})
	return func() {
		_ = events.SetReadDeadline(time.Now()) // A descriptor that can be polled has deadlines.
		close(t.stopped)
		t.Wait()
		go events.Close() // The kernel takes milliseconds.
	}
}

// A taker's failures leave a file where it is, and the recording finds it there.
type taker struct {
	*Host
	sync.WaitGroup
	stopped chan struct{}
}

func (t *taker) created(name string) {
	now, match := wire.Now(), v8File.FindStringSubmatch(name)
	if match == nil {
		return
	}
	kind, pid := match[1], match[2]
	if kind == "take" {
		defer os.Remove(filepath.Join(t.Dumps, name)) // The hook waits for that.
	}
	switch theirs, ours := t.flagsOf(pid); {
	case !ours, kind != "take" && v8Writes.Match(theirs): // The hook can tell better.
	case kind == "take", kind == "jit":
		t.take(pid, now)
	default:
		os.Remove(name)
	}
}

// flagsOf returns the user's own words to a node, and whether it has our switch.
func (t *taker) flagsOf(pid string) (theirs []byte, ours bool) {
	env, _ := os.ReadFile("/proc/" + pid + "/environ")
	args, _ := os.ReadFile("/proc/" + pid + "/cmdline")
	before, after, ours := bytes.Cut(env, []byte(nodeFlags+" --require "+t.Dumps+"/"))
	before = bytes.TrimSuffix(before, []byte("--perf-prof "))
	before, after = before[bytes.LastIndexByte(before, 0)+1:], []byte(unix.ByteSliceToString(after))
	return slices.Concat(before, after, args), ours
}

// take moves a dump to a folder that is named as the hook's are. From another
// file system, it is unlinked at once, and copied when its process has ended.
func (t *taker) take(pid string, now uint64) {
	name := "jit-" + pid + ".dump"
	from, to := "/proc/"+pid+"/cwd/"+name, fmt.Sprintf("%s/%d-%06s/%s", t.Dumps, now, pid[max(0, len(pid)-6):], name)
	number, _ := strconv.Atoi(pid)
	process, err := proc.Open(number)
	if err != nil {
		return
	}
	dump, err := os.OpenFile(from, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil || !ownFile(dump, process.UID) || os.Mkdir(filepath.Dir(to), 0o700) != nil ||
		os.Rename(from, to) == nil || os.Remove(from) != nil {
		dump.Close()
		process.Close()
		return
	}
	t.Go(func() {
		defer dump.Close()
		defer process.Close()
		select {
		case <-process.Done():
		case <-t.stopped:
		}
		if copied, err := os.Create(to); err == nil {
			_, _ = io.Copy(copied, dump) // The reader tells of a dump that is cut short.
			copied.Close()
		}
	})
}

// ownFile keeps root from taking what a user has linked to.
func ownFile(file *os.File, uid int) bool {
	var info unix.Stat_t
	return unix.Fstat(int(file.Fd()), &info) == nil && info.Mode&unix.S_IFMT == unix.S_IFREG && int(info.Uid) == uid
}
