package addrspace

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/perfspewd/perfspewd/internal/perfdata"
)

func (r *Recording) open() (err error) {
	stream := r.Stdin
	if stream == nil {
		if r.input, err = os.Open(r.Input); err != nil {
			return Cause(err)
		}
		info, err := r.input.Stat()
		switch {
		case err != nil:
			return err
		case info.IsDir():
			if _, ok := stat(filepath.Join(r.Input, "data")); ok {
				return perfdata.ErrDirectory
			}
			return fmt.Errorf("%w: it is a directory", perfdata.ErrNotPerfData)
		case !info.Mode().IsRegular():
			stream = r.input
			defer r.input.Close()
		}
	}
	if stream != nil {
		if err := r.spool(stream); err != nil {
			return err
		}
	}
	size, err := r.input.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if r.File, err = perfdata.Open(r.input, size); err != nil {
		return err
	}
	var mu sync.Mutex
	var done int64
	r.File.Progress = func(bytes int64) error {
		mu.Lock()
		defer mu.Unlock()
		if done += bytes; r.Progress != nil {
			r.Progress(min(float64(done)/float64(size*int64(max(r.Passes, 1))), 1))
		}
		return r.Context.Err()
	}
	return nil
}

// spool saves a stream in a nameless file, as it has to be read more than once.
func (r *Recording) spool(stream io.Reader) (err error) {
	if r.input, err = os.CreateTemp(r.SpoolDir, ".perfspewd-*"); err != nil {
		return err
	}
	if err := os.Remove(r.input.Name()); err != nil {
		return err
	}
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(r.input, stream)
		copied <- err
	}()
	select {
	case err := <-copied:
		return err
	case <-r.Context.Done():
		return r.Context.Err()
	}
}
