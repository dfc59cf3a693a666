package perfdata

import "github.com/perfspewd/perfspewd/internal/cursor"

const maxBuildIDSize = 20

// BuildIDs returns the build ids that perf found when the recording ended, by
// path. They stand in for those that the mappings lack.
func (f *File) BuildIDs() map[string][]byte {
	const miscHasSize = 1 << 15
	ids := map[string][]byte{}
	for entries := cursor.New(f.features[featureBuildID]); entries.Len() > 0; {
		entries.U32() // type
		misc, size := entries.U16(), entries.U16()
		c := cursor.New(entries.Bytes(uint64(size) - recordHeaderSize))
		c.U32() // pid
		id, length := c.Bytes(maxBuildIDSize), c.U32()&0xff
		if path := c.CString(); c.Err() == nil {
			if misc&miscHasSize != 0 {
				id = id[:min(length, maxBuildIDSize)]
			}
			ids[string(path)] = id
		}
	}
	return ids
}
