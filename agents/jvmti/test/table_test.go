package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/perfspewd/perfspewd/internal/testenv"
)

// printing makes the JVM log the machine code of spin, with its own table of lines.
func (r *run) printing() []string {
	return []string{"-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints", "-XX:CompileCommand=print,shop.Hot::spin",
		"-Xlog:disable", "-XX:+LogVMOutput", "-XX:-DisplayVMOutput", "-XX:LogFile=" + r.dir + "/vm.log"}
}

// A row gives the line of the code since the row before. The JVM prints code
// in words, and this row ends somewhere in the word at its address.
type row struct {
	word uint64
	line string
}

var (
	mainCode = regexp.MustCompile(`main code +\[0x(\w+),0x(\w+)\]`)
	tableRow = regexp.MustCompile(`0x(\w+): ;.*\n(?: +;[^-\n]*\n)*? +; - \S+ \(line (\d+)\)`)
)

// table returns the JVM's rows for the compilation of spin at an address.
func (r *run) table(addr uint64) (rows []row) {
	log, err := os.ReadFile(r.dir + "/vm.log")
	testenv.Check(r, err)
	for _, method := range strings.Split(string(log), "Compiled method ") {
		if m := mainCode.FindStringSubmatch(method); m != nil && (span{number(m[1], 16), number(m[2], 16)}).has(addr) {
			for _, m := range tableRow.FindAllStringSubmatch(method, -1) {
				rows = append(rows, row{number(m[1], 16), "Hot.java:" + m[2]})
			}
		}
	}
	if len(rows) < 3 {
		r.Fatalf("the JVM printed %d rows for %#x", len(rows), addr)
	}
	return rows
}

// positions returns what perf says of each sample in a compilation: its address, and its file:line.
func (r *run) positions(hot sample) (ips []uint64, lines []string) {
	words := strings.Fields(r.perf("script", "-F", "ip,srcline", "--dsos", filepath.Base(hot.object)))
	for pair := range slices.Chunk(words, 2) {
		ips, lines = append(ips, number(pair[0], 16)), append(lines, pair[1])
	}
	return ips, lines
}

func commonest(list []string) (best string) {
	counts := map[string]int{}
	for _, s := range list {
		if counts[s]++; counts[s] > counts[best] {
			best = s
		}
	}
	return best
}

// checkLines holds each sample of spin to the JVM's table, and wants the hot line first.
func (r *run) checkLines(samples []sample) {
	r.Helper()
	hot := r.hottest(samples)
	rows := r.table(hot.ip)
	ips, lines := r.positions(hot)
	exact := 0
	for n, ip := range ips {
		i := slices.IndexFunc(rows, func(row row) bool { return row.word+4 > ip })
		if i < 0 || ip > rows[i].word { // A word may hold the ends of several rows, and shows only the first.
			continue
		}
		if exact++; lines[n] != rows[i].line {
			r.Fatalf("%#x is at %s, but the JVM's table says %s", ip, lines[n], rows[i].line)
		}
	}
	r.Logf("the JVM's table decides %d of %d samples", exact, len(ips))
	if got, want := commonest(lines), fmt.Sprint("Hot.java:", r.line("// the hot line")); got != want || exact == 0 {
		r.Errorf("the first line is %s, want %s; %d samples were compared", got, want, exact)
	}
}
