package hotspot

import (
	"path"
	"regexp"
	"strconv"
	"strings"
)

// A sourceMap is a class's line map (SMAP, of JSR 45). Kotlin numbers the lines of
// inlined functions from the end of the file on, and says there whose they are.
// agents/jvmti/smap.c reads it alike.
type sourceMap []lineRange

// A lineRange gives each of count source lines step lines of the class.
type lineRange struct {
	file                        string
	source, count, output, step uint64
}

var (
	fileEntry = regexp.MustCompile(`^(\+ )?(\d+) (.+)$`)
	lineEntry = regexp.MustCompile(`^(\d+)(?:#(\d+))?(?:,(\d+))?:(\d+)(?:,(\d+))?$`)
)

// parseSourceMap reads the stratum that the header names as the default.
func parseSourceMap(text string) (m sourceMap) {
	rows := strings.Split(text, "\n")
	if len(rows) < 3 || rows[0] != "SMAP" {
		return nil
	}
	number := func(digits string, otherwise uint64) uint64 {
		if n, err := strconv.ParseUint(digits, 10, 32); err == nil {
			return n
		}
		return otherwise
	}
	files := map[uint64]string{}
	var stratum, section string
	var file uint64
	for i := 3; i < len(rows); i++ {
		switch row := rows[i]; {
		case strings.HasPrefix(row, "*S "):
			stratum, section = row[3:], ""
		case strings.HasPrefix(row, "*"):
			section = row
		case stratum != rows[2]:
		case section == "*F":
			if f := fileEntry.FindStringSubmatch(row); f != nil {
				var folder string
				if f[1] != "" && i+1 < len(rows) { // Kotlin's path ends in a class, not in the file.
					i++
					folder, _ = path.Split(rows[i])
				}
				files[number(f[2], 0)] = folder + f[3]
			}
		case section == "*L":
			if l := lineEntry.FindStringSubmatch(row); l != nil {
				if file = number(l[2], file); files[file] != "" {
					m = append(m, lineRange{
						files[file], number(l[1], 0), number(l[3], 1), number(l[4], 0), number(l[5], 1),
					})
				}
			}
		}
	}
	return m
}

// find returns the source position of a class's line, which is in file unless the map says otherwise.
func (m sourceMap) find(file string, number uint32) (string, uint32) {
	for _, r := range m {
		if n := uint64(number); n >= r.output && n-r.output < r.count*r.step {
			return r.file, uint32(r.source + (n-r.output)/r.step)
		}
	}
	return file, number
}
