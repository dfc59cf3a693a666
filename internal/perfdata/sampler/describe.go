package sampler

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/perfdata"
)

func threadFile(pid, tid int, name string) string {
	return fmt.Sprintf("/proc/%d/task/%d/%s", pid, tid, name)
}

func gone(pid, tid int) bool { return unix.Access(threadFile(pid, tid, ""), unix.F_OK) != nil }

func threads(pid int) (tids []int, err error) {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, entry := range entries {
		if tid, err := strconv.Atoi(entry.Name()); err == nil {
			tids = append(tids, tid)
		}
	}
	return tids, err
}

// describeProcess returns the records that the kernel would have written for
// the names of a process's threads, and for its code.
func describeProcess(headers *perfdata.File, pid int) (records []byte, err error) {
	tids, err := threads(pid)
	if err != nil {
		return nil, err
	}
	var maps []byte
	for _, tid := range tids {
		// A thread may have exited, and if that is the main one it stays without mappings.
		if name, err := os.ReadFile(threadFile(pid, tid, "comm")); err == nil {
			records = headers.AppendName(records, uint32(pid), uint32(tid), strings.TrimSuffix(string(name), "\n"))
		}
		if len(maps) == 0 {
			if maps, err = os.ReadFile(threadFile(pid, tid, "maps")); errors.Is(err, os.ErrPermission) {
				return nil, err
			}
		}
	}
	for line := range strings.Lines(string(maps)) {
		if m, ok := parseCode(line); ok {
			m.PID = uint32(pid)
			records = headers.AppendMapping(records, m, 0)
		}
	}
	return records, nil
}

// parseCode reads a line of /proc/PID/maps, if it is executable. procfs would
// squeeze the spaces in a path.
func parseCode(line string) (m perfdata.Mapping, ok bool) {
	fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 6)
	if len(fields) < 6 || !strings.Contains(fields[1], "x") {
		return m, false
	}
	var end uint64
	var ignored string
	_, err := fmt.Sscanf(line, "%x-%x %s %x %s %d", &m.Start, &end, &ignored, &m.Offset, &ignored, &m.Inode)
	if err != nil {
		return m, false
	}
	m.Size, m.Exec, m.Path = end-m.Start, true, strings.ReplaceAll(strings.TrimLeft(fields[5], " "), `\012`, "\n")
	if m.Path == "" || strings.HasPrefix(m.Path, "[anon:") {
		m.Path, m.Offset = "//anon", m.Start
	}
	return m, len(m.Path) < unix.PathMax
}

// kernelText returns where the kernel's code starts, or zero if that is hidden.
// It is among the first symbols; reading all would take a tenth of a second.
func kernelText() uint64 {
	file, err := os.Open("/proc/kallsyms")
	if err != nil {
		return 0
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		if line := lines.Text(); strings.HasSuffix(line, " _stext") {
			address, _, _ := strings.Cut(line, " ")
			text, _ := strconv.ParseUint(address, 16, 64)
			return text
		}
	}
	return 0
}
