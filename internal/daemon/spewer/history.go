package spewer

import (
	"errors"
	"io"

	"github.com/perfspewd/perfspewd/internal/dumpfile/sidefile"
	"github.com/perfspewd/perfspewd/jitdump"
)

// history is what a pair of files says, apart from its functions.
type history struct {
	functions, lost uint64
	streams         uint32 // how many ids are taken
	files           []string
}

// scan reads the files back and visits each function in order. It sets the
// files' sizes to where their last whole units end.
func (p *pair) scan(progress func(), visit func(*symbol)) (h history, err error) {
	unloaded, inlined := map[uint64]uint64{}, map[uint64]int64{}
	side, err := sidefile.NewReader(p.side.content())
	if err != nil {
		return h, err
	}
	for record, err := side.Next(); err == nil; record, err = side.Next() {
		progress()
		switch r := record.(type) {
		case sidefile.Inline:
			inlined[r.Index] = side.Offset()
		case sidefile.Unload:
			unloaded[r.Index] = r.Time
		case sidefile.Lost:
			h.lost += r.Count
		case sidefile.Stream:
			h.streams = max(h.streams, r.ID+1)
		case sidefile.File:
			h.files = append(h.files, r.Name)
		}
	}
	p.side.size = side.End()
	if p.dump.handle == nil {
		return h, nil
	}

	dump, err := jitdump.NewReader(p.dump.content())
	if err != nil {
		return h, err
	}
	for p.dump.size = dump.End(); ; {
		var load jitdump.Outline
		name := dump.PeekName()
		err := dump.Skim(&load)
		if errors.Is(err, io.EOF) || errors.Is(err, jitdump.ErrTorn) || errors.Is(err, jitdump.ErrMalformed) {
			return h, nil
		} else if err != nil {
			return h, err
		}
		if length := dump.End() - p.dump.size; length > 2*maxLinesSize || len(name) > MaxName {
			return h, nil // we wrote no such thing
		} else if load.Type == jitdump.TypeLoad {
			progress()
			visit(&symbol{name: name, addr: load.Addr, time: load.Timestamp, index: load.Index, size: uint32(load.Size),
				length: uint32(length), dumpAt: p.dump.size, sideAt: inlined[load.Index], unloaded: unloaded[load.Index]})
			h.functions, h.streams = h.functions+1, max(h.streams, streamOf(load.Index)+1)
			p.dump.size = dump.End()
		}
	}
}

// scanInTurn scans with one of the user's turns for that, as it takes memory.
// They are apart from those for batches, which must not wait for seconds.
func (o *Output) scanInTurn(p *pair, visit func(*symbol)) (history, error) {
	defer o.account.scans.take()()
	return p.scan(o.spewer.progress, visit)
}
