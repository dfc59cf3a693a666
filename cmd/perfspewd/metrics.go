package main

import (
	"bytes"
	"fmt"
	"io"
	"strconv"

	"github.com/perfspewd/perfspewd/internal/daemon"
)

// printMetrics writes Prometheus' text format. No label has a pid, so the series do not pile up.
func printMetrics(w io.Writer, s daemon.Status, room daemon.Room) error {
	var out bytes.Buffer
	family := func(name, kind, help string) (sample func(labels string, value float64)) {
		fmt.Fprintf(&out, "# HELP perfspewd_%s %s\n# TYPE perfspewd_%[1]s %[3]s\n", name, help, kind)
		return func(labels string, value float64) {
			fmt.Fprintf(&out, "perfspewd_%s%s %s\n", name, labels, strconv.FormatFloat(value, 'f', -1, 64))
		}
	}
	var running, failing float64
	for _, p := range s.Producers {
		if p.Running {
			running++
		}
		if p.Running && p.Failing {
			failing++
		}
	}
	t := s.Totals
	family("producers", "gauge", "Producers that run.")("", running)
	family("failing_producers", "gauge", "Running producers whose files cannot be written.")("", failing)
	family("seen_producers_total", "counter", "Producers since the daemon started.")("", float64(t.Producers))
	family("functions_total", "counter", "Functions written to dumps.")("", float64(t.Functions))
	family("written_bytes_total", "counter", "Bytes written to dumps, side files and IR files.")("", float64(t.Bytes))
	family("lost_total", "counter", "Functions and other records that were lost.")("", float64(t.Lost))
	family("wait_seconds_total", "counter", "Time that producers waited for a full ring.")("", t.Waited.Seconds())
	family("disk_room_bytes", "gauge", "Free space on the output directory's file system.")("", float64(room.Disk))

	user := func(uid int) string { return fmt.Sprintf(`{uid="%d"}`, uid) }
	sample := family("user_file_room_bytes", "gauge", "What is left of the limit on a user's files.")
	for _, u := range room.Users {
		sample(user(u.UID), float64(u.Bytes))
	}
	sample = family("user_memory_room_bytes", "gauge", "What is left of the limit on memory for a user's functions.")
	for _, u := range room.Users {
		sample(user(u.UID), float64(u.Memory))
	}
	_, err := out.WriteTo(w)
	return err
}
