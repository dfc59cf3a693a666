package spewer

import (
	"cmp"
	"io"
	"slices"

	"github.com/perfspewd/perfspewd/internal/dumpfile"
	"github.com/perfspewd/perfspewd/internal/proc"
	"github.com/perfspewd/perfspewd/internal/wire"
	"github.com/perfspewd/perfspewd/perfmap"
)

// Inherit gives a forked child, once, the functions that lived in its parent at
// the fork. perf passes them on by itself, but forgets them when the child next
// makes their pages executable, or if it did not see the fork. Only the files of
// owner's user are searched.
func (o *Output) Inherit(parent wire.Origin, owner *proc.Process) error {
	if o.inherited.Swap(true) {
		return nil
	}
	home, err := o.spewer.home(ownerOf(owner))
	if err != nil {
		return err
	}
	defer home.Close()
	_, files := findPair(home, int(parent.PID), func(p *pair) bool { return p.header.Token == parent.Token })
	if files == nil {
		return nil
	}
	defer files.close()
	living, err := o.livingAt(files, parent.Forked)

	stream := Stream{ID: inheritedStream, resume: o.resume[inheritedStream]} // an earlier daemon may have died in the middle
	var position uint64
	for len(living) > 0 {
		err = cmp.Or(err, o.Do(func(b *Batch) {
			for ; len(living) > 0 && !b.Full(); living = living[1:] {
				s, index := &living[0], stream.Index(position)
				if position += wire.HeaderSize; stream.Has(index) || !b.hasRoom(int64(s.length)) {
					continue
				}
				f, err := b.readBack(files, s)
				if err != nil || b.checkPlace(s.addr, uint64(s.size), &parent.Connected) != nil {
					b.Lose(1)
					continue
				}
				b.addAgain(f, index, s.addr, parent.Connected)
			}
		}))
	}
	return err
}

// livingAt returns, without their names, the functions of a pair that had an address at a time.
// They all get one time in the child, so the oldest comes first.
func (o *Output) livingAt(p *pair, time uint64) (living []symbol, err error) {
	if p.dump.handle == nil {
		return nil, nil
	}
	x, err := o.index(p, func(path string, dump, side io.ReaderAt) (*dumpfile.Index, error) {
		return dumpfile.NewAt(path, dump, side, time)
	})
	if err != nil {
		return nil, err
	}
	x.Close()
	loads := slices.DeleteFunc(x.Loads, func(l dumpfile.Load) bool { return l.Time > time })
	slices.SortStableFunc(loads, func(a, b dumpfile.Load) int { return cmp.Compare(a.Time, b.Time) })
	var owners perfmap.Ranges[int]
	for i, l := range loads {
		owners.Set(perfmap.Range[int]{Start: l.Addr, End: l.Addr + uint64(l.Size), Value: i})
	}
	living = make([]symbol, 0, min(len(loads), len(x.Checkpoint.Loads)+minSweep))
	visible := make([]bool, len(loads))
	for r := range owners.All() {
		visible[r.Value] = true
	}
	for i, l := range loads {
		if visible[i] && l.Until > time {
			living = append(living, symbolOf(&l))
		}
	}
	return living, nil
}
