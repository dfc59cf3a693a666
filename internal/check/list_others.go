package check

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/internal/perfdata"
	"github.com/perfspewd/perfspewd/internal/text"
	"github.com/perfspewd/perfspewd/perfmap"
)

type mapRow struct {
	place
	Address text.Address `json:"address"`
	Size    uint64       `json:"size"`
	Name    string       `json:"name"`
}

func (r mapRow) columns() (cells, []string) {
	return cells{r.place, 0, uint64(r.Address), r.Size, r.Name}, nil
}

func (l *lister) perfMap(file io.Reader) error {
	for in := perfmap.NewReader(file); l.err == nil; {
		switch e, err := in.Next(); {
		case errors.Is(err, perfmap.ErrMalformed):
			l.damaged(place{Type: "malformed", Line: in.Line()}, err)
		case err != nil:
			return err
		default:
			l.print(mapRow{place{Type: "entry", Line: in.Line()}, text.Address(e.Start), e.Size, e.Name})
		}
	}
	return l.err
}

// eventRow is a record of a recording that is about a process.
type eventRow struct {
	place
	Timestamp uint64       `json:"timestamp"`
	PID       uint32       `json:"pid"`
	Parent    uint32       `json:"parent,omitempty"`
	Address   text.Address `json:"address,omitempty"`
	Size      uint64       `json:"size,omitempty"`
	Path      string       `json:"path,omitempty"`
}

func (r eventRow) columns() (cells, []string) {
	rest := fmt.Sprint("pid ", r.PID)
	if r.Parent != 0 {
		rest += fmt.Sprint(" from ", r.Parent)
	} else if r.Path != "" {
		rest += " " + r.Path
	}
	return cells{r.place, r.Timestamp, uint64(r.Address), r.Size, rest}, nil
}

func (l *lister) recording(file *os.File) error {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	f, err := perfdata.Open(file, size)
	if err != nil {
		return err
	}
	return f.Scan(func(s *perfdata.Scanner) error {
		for r := s.Next(); r != nil && l.err == nil; r = s.Next() {
			offset := f.DataOffset() + s.Offset()
			if row, err := recordingRow(f, r, offset); err != nil {
				l.damaged(at("malformed", offset), s.Wrap(r, err))
			} else {
				l.print(row)
			}
		}
		if s.Torn() {
			return fmt.Errorf("the recording is cut short at offset %d", f.DataOffset()+s.Offset())
		}
		return l.err
	})
}

func recordingRow(f *perfdata.File, r perfdata.Record, offset int64) (row, error) {
	time := f.Time(r)
	switch r.Type() {
	case perfdata.TypeSample:
		var s perfdata.Sample
		err := f.Sample(r, &s)
		return eventRow{place: at("sample", offset), Timestamp: time, PID: s.PID, Address: text.Address(s.IP)}, err
	case perfdata.TypeMmap, perfdata.TypeMmap2:
		m, err := r.Mapping()
		return eventRow{at("mmap", offset), time, m.PID, 0, text.Address(m.Start), m.Size, m.Path}, err
	case perfdata.TypeFork, perfdata.TypeComm:
		task, err := r.Task()
		kind := "comm"
		if r.Type() == perfdata.TypeFork {
			kind = "fork"
		} else if task.Exec {
			kind = "exec"
		}
		return eventRow{place: at(kind, offset), Timestamp: time, PID: task.PID, Parent: task.Parent}, err
	}
	return plainRow{at("other", offset), time, uint32(r.Type()), uint64(len(r))}, nil
}

// sideRow is a record of a side file.
type sideRow struct {
	place
	Timestamp uint64   `json:"timestamp,omitempty"`
	Index     uint64   `json:"index,omitempty"`
	Count     uint64   `json:"count,omitempty"`
	Names     []string `json:"names,omitempty"`
}

func (r sideRow) columns() (cells, []string) {
	c := cells{place: r.place, time: r.Timestamp, size: r.Count}
	if r.Index != 0 {
		c.rest = fmt.Sprint("#", r.Index)
	}
	return c, r.Names
}

func (l *lister) sideFile(file io.Reader) error {
	in, err := sidefile.NewReader(file)
	for err == nil && l.err == nil {
		var record sidefile.Record
		switch record, err = in.Next(); r := record.(type) {
		case sidefile.Inline:
			row := sideRow{place: at("inline", in.Offset()), Index: r.Index}
			for _, frame := range r.Lines.Frames {
				row.Names = append(row.Names, frame.Name)
			}
			l.print(row)
		case sidefile.Unload:
			l.print(sideRow{place: at("unload", in.Offset()), Timestamp: r.Time, Index: r.Index})
		case sidefile.Lost:
			l.print(sideRow{place: at("lost", in.Offset()), Count: r.Count})
		case sidefile.Stream:
			l.print(sideRow{place: at("stream", in.Offset()), Index: uint64(r.ID)})
		case sidefile.File:
			l.print(sideRow{place: at("file", in.Offset()), Names: []string{r.Name}})
		}
	}
	return err
}
