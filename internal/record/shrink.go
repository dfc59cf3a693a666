package record

import (
	"bufio"
	"cmp"
	"io"
	"path/filepath"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/dumpfile"
)

// A sampledDump is a dump, and the loads in it that samples reach.
type sampledDump struct {
	*dumpfile.Index
	sampled map[*dumpfile.Load]bool
}

// findSampled lists by path the dumps of which the bundle needs only a part: a
// node process writes 2 MB before it runs a line. Our own daemon's stay whole.
func (b *builder) findSampled() {
	b.sampled = map[string]*sampledDump{}
	byDump := map[*addrspace.Dump]*sampledDump{}
	for _, d := range b.usage.Dumps {
		if d.Index == nil || d.Side != nil && b.inBundle(d.Path) {
			continue
		}
		// Several processes can share a dump, and each has an index of it.
		if _, shared := b.sampled[d.Path]; shared {
			b.sampled[d.Path] = nil
			continue
		}
		byDump[d] = &sampledDump{d.Index, map[*dumpfile.Load]bool{}}
		b.sampled[d.Path] = byDump[d]
	}
	for f := range b.usage.Reached {
		if d := byDump[f.Dump]; d != nil {
			d.sampled[f.Load] = true
		}
	}
}

// shrinkOwn replaces the dumps that runtimes wrote straight into the bundle.
func (b *builder) shrinkOwn() (err error) {
	for path, d := range b.sampled {
		if d != nil && b.inBundle(path) {
			name, _ := filepath.Rel(b.bundle.Dir, path)
			err = cmp.Or(err, b.writeSampled(name, d))
		}
	}
	return err
}

// writeSampled writes a dump with the sampled functions, and a side file that lists the others.
func (b *builder) writeSampled(name string, d *sampledDump) error {
	defer d.Close()
	return b.bundle.Write(name, func(dump io.Writer) error {
		return b.bundle.Write(dumpfile.SidePath(name), func(side io.Writer) error {
			dumpOut, sideOut := bufio.NewWriter(dump), bufio.NewWriter(side)
			err := d.Copy(dumpOut, sideOut, func(i int) bool { return d.sampled[&d.Loads[i]] })
			return cmp.Or(err, dumpOut.Flush(), sideOut.Flush())
		})
	})
}
