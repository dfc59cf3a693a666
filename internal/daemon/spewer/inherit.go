package spewer

import (
	"cmp"
	"slices"

	"github.com/perfspewd/perfspewd/internal/proc"
	"github.com/perfspewd/perfspewd/internal/wire"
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

	var atFork symbols
	_, err = o.scanInTurn(files, func(s *symbol) {
		if s.time <= parent.Forked {
			atFork.place(s)
		}
	})
	var living []*symbol
	for r := range atFork.All() {
		if s := r.Value; s.livesAfter(parent.Forked) {
			living = append(living, s)
		}
	}
	// They all get one time, so their order must say which is newer.
	slices.SortFunc(living, func(a, b *symbol) int { return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.dumpAt, b.dumpAt)) })

	stream := Stream{ID: inheritedStream, resume: o.resume[inheritedStream]} // an earlier daemon may have died in the middle
	var position uint64
	for living = slices.Compact(living); len(living) > 0; {
		err = cmp.Or(err, o.Do(func(b *Batch) {
			for ; len(living) > 0 && !b.Full(); living = living[1:] {
				s, index := living[0], stream.Index(position)
				if position += wire.HeaderSize; stream.Has(index) || !b.hasRoom(int64(s.length)) {
					continue
				}
				f, err := b.rereader.read(files, pending{}, s)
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
