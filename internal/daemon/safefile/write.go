package safefile

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/lock"
)

// Draft ends the name under which a file is written before it takes its own.
const Draft = ".new"

// turn is the most that is written in one turn of the global lock.
const turn = 1 << 20

func descriptorPath(f *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(f.Fd())) }

// Reopen opens the same file again with other flags, whatever its name is by now.
func Reopen(f *os.File, flag int) (*os.File, error) { return ReopenAs(f, flag, f.Name()) }

// ReopenAs is Reopen for a file that errors should call by a new path.
func ReopenAs(f *os.File, flag int, path string) (*os.File, error) {
	fd, err := unix.Open(descriptorPath(f), flag|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// WriteAt writes data at an offset, taking the global lock in short turns.
func WriteAt(f *os.File, data []byte, offset int64) error {
	for chunk := range slices.Chunk(data, turn) {
		if err := lock.Do(func(g lock.Guard) error { return writeAt(g, f, chunk, offset) }); err != nil {
			return err
		}
		offset += int64(len(chunk))
	}
	return nil
}

func writeAt(g lock.Guard, f *os.File, data []byte, offset int64) error {
	g.Check()
	_, err := f.WriteAt(data, offset)
	return err
}

// Append adds data to a file opened with O_APPEND, and returns how much it added.
func Append(g lock.Guard, f *os.File, data []byte) (int, error) {
	g.Check()
	return f.Write(data)
}

// Truncate cuts a file to size.
func Truncate(g lock.Guard, f *os.File, size int64) error {
	g.Check()
	return f.Truncate(size)
}

// Publish makes a file that is never seen without its content. It fails if
// the name is taken, unless replace is set.
func (d *Dir) Publish(name string, content []byte, replace bool) (*os.File, error) {
	var f *os.File
	err := lock.Do(func(g lock.Guard) (err error) {
		f, err = d.Replace(g, name+Draft)
		return err
	})
	if err != nil {
		return nil, err
	}
	written := WriteAt(f, content, 0)
	err = lock.Do(func(g lock.Guard) error {
		switch {
		case written != nil:
			return errors.Join(written, d.Remove(g, name+Draft))
		case replace:
			return d.Rename(g, name+Draft, name, 0)
		}
		return errors.Join(d.Link(g, name+Draft, name), d.Remove(g, name+Draft))
	})
	defer f.Close()
	if err != nil {
		return nil, err
	}
	return ReopenAs(f, os.O_RDWR, d.Path(name))
}
