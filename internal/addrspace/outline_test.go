package addrspace

import "testing"

func TestLostRecords(t *testing.T) {
	for _, c := range []struct {
		name string
		outline
		want uint64
	}{
		{"a full buffer", outline{samples: 30000, lostRecords: 1, lostSamples: 1}, 1},
		{"a buffer that stayed full", outline{samples: 30000, lostSamples: 31}, 31},
		{"both", outline{samples: 30000, lostRecords: 2, lostSamples: 5}, 5},
		{"the kernel's stray few", outline{samples: 30000, lostSamples: 7}, 0},
	} {
		if got := c.LostRecords(); got != c.want {
			t.Errorf("%s: %d records are lost, want %d", c.name, got, c.want)
		}
	}
}
