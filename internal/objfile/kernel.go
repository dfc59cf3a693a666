package objfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"sort"
	"strings"
)

// Kallsyms is where the running kernel lists its symbols.
const Kallsyms = "/proc/kallsyms"

// ErrKernelHidden means that the kernel lists its symbols to us with zeros for addresses.
var ErrKernelHidden = errors.New("the kernel hides its addresses: naming its functions needs CAP_SYSLOG, " +
	"and kernel.kptr_restrict below 2")

// A Kernel has the symbols of a kernel and its modules. It is safe for concurrent use.
type Kernel struct {
	places []place // A row is an offset in lines.
	lines  string  // each with a type, a space, a name, and perhaps a tab and a module
}

// ReadKernel reads a file in the format of Kallsyms. The kernel takes some tens
// of milliseconds to print that, so call it while waiting for something else.
func ReadKernel(path string) (*Kernel, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return parseKernel(io.LimitReader(file, maxTable))
}

func parseKernel(r io.Reader) (*Kernel, error) {
	const usual = 1 << 17 // symbols
	k := Kernel{places: make([]place, 0, usual)}
	var kept strings.Builder
	kept.Grow(32 * usual)
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, maxString), maxString)
	for lines.Scan() {
		number, rest, _ := bytes.Cut(lines.Bytes(), []byte(" "))
		var word [8]byte
		if n, _ := hex.Decode(word[:], number[:min(len(number), 16)]); n < len(word) || len(rest) < 3 {
			return nil, fmt.Errorf("%.80q is not a line of kallsyms", lines.Bytes())
		}
		// Data is kept only if it is global: it ends the function before it.
		if strings.IndexByte("TtWwDRB", rest[0]) < 0 || rest[2] == '$' {
			continue
		}
		addr := binary.BigEndian.Uint64(word[:])
		if addr == 0 && rest[0]|0x20 == 't' {
			return nil, ErrKernelHidden
		}
		k.places = append(k.places, place{addr: addr, row: uint32(kept.Len())})
		kept.Write(rest)
		kept.WriteByte('\n')
	}
	k.lines = kept.String()
	if !sort.SliceIsSorted(k.places, func(i, j int) bool { return k.places[i].addr < k.places[j].addr }) {
		sortPlaces(k.places)
	}
	return &k, lines.Err()
}

func (k *Kernel) line(i int) (isCode bool, name, module string) {
	line, _, _ := strings.Cut(k.lines[k.places[i].row:], "\n")
	name, module, _ = strings.Cut(line[2:], "\t")
	return line[0]|0x20 == 't' || line[0]|0x20 == 'w', name, strings.Trim(module, "[]")
}

// Symbol returns the function that holds an address, and its module, which is
// empty for the kernel itself. As in perf, the last of several names wins.
func (k *Kernel) Symbol(addr uint64) (s Symbol, module string, ok bool) {
	const page = 4096
	i := sort.Search(len(k.places), func(i int) bool { return k.places[i].addr > addr }) - 1
	if i < 0 {
		return s, "", false
	}
	isCode, name, module := k.line(i)
	// kallsyms has no sizes. A module's last function is taken to end within a page or two.
	s = Symbol{Name: name, Start: k.places[i].addr, Size: page + -k.places[i].addr%page}
	if i+1 < len(k.places) {
		if _, _, next := k.line(i + 1); next == module || k.places[i+1].addr-s.Start < s.Size {
			s.Size = k.places[i+1].addr - s.Start
		}
	}
	if !isCode || addr-s.Start >= s.Size || name == "_etext" || name == "_einittext" {
		return Symbol{}, "", false
	}
	return s, module, true
}

// Lookup returns the address of a symbol of the kernel itself. That of _text
// tells whether a recording was made since the kernel booted.
func (k *Kernel) Lookup(name string) (uint64, bool) {
	at := strings.Index(k.lines, " "+name+"\n")
	for _, p := range k.places {
		if int(p.row) == at-1 {
			return p.addr, true
		}
	}
	return 0, false
}
