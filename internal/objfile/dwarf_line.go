package objfile

import (
	"path"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

// A position is a place in a unit's source.
type position struct{ file, line, column uint32 }

func (u *unit) file(p position) string {
	if int(p.file) < len(u.files) {
		return u.files[p.file]
	}
	return ""
}

// isDiscarded reports whether an address is a linker's mark for code that it left out.
func isDiscarded(addr uint64) bool { return addr <= 1 || addr >= ^uint64(1) }

// The opcodes of a line program (DW_LNS_* and DW_LNE_*).
const (
	opExtended       = 0
	opCopy           = 1
	opAdvancePC      = 2
	opAdvanceLine    = 3
	opSetFile        = 4
	opSetColumn      = 5
	opConstAddPC     = 8
	opFixedAdvancePC = 9

	opEndSequence = 1
	opSetAddress  = 2
)

// readLines sets u.files, and calls visit for each range of code that has a position.
func (u *unit) readLines(visit func(start, end uint64, p position)) error {
	c := cursor.At(u.lines, u.root.lines.number)
	table := c.Bytes(uint64(c.U32()))
	if !u.charge(&c, len(table)) {
		return c.Err()
	}
	c = cursor.New(table)
	version := c.U16()
	if version >= 5 {
		c.U16() // the sizes of an address and a segment
	}
	header := cursor.New(c.Bytes(uint64(c.U32())))
	step := uint64(header.U8())
	if version >= 4 {
		header.U8() // operations per instruction
	}
	header.U8() // default_is_stmt
	lineBase, lineRange, firstSpecial := int8(header.U8()), header.U8(), header.U8()
	if firstSpecial == 0 {
		header.Fail("the line table's opcode base is 0")
	}
	operands := header.Bytes(uint64(firstSpecial - 1))
	if u.readFiles(&header, version); header.Err() != nil {
		return header.Err()
	}
	lineRange = max(lineRange, 1)

	type row struct{ addr, file, line, column uint64 }
	initial := row{file: 1, line: 1}
	now, previous, started, discarded := initial, row{}, false, false
	emit := func() {
		if started && !discarded && previous.addr < now.addr && u.charge(&c, 32) {
			visit(
				previous.addr,
				now.addr,
				position{uint32(previous.file), uint32(previous.line), uint32(previous.column)},
			)
		}
		previous, started = now, true
	}
	for c.Len() > 0 {
		op := c.U8()
		if op >= firstSpecial {
			now.addr += step * uint64((op-firstSpecial)/lineRange)
			now.line += uint64(int(lineBase) + int((op-firstSpecial)%lineRange))
			emit()
			continue
		}
		switch op {
		case opExtended:
			switch body := cursor.New(c.Bytes(c.ULEB())); body.U8() {
			case 0: // padding, or a hole in the file
				return c.Err()
			case opEndSequence:
				emit()
				now, started, discarded = initial, false, false
			case opSetAddress:
				now.addr = body.U64()
				discarded = isDiscarded(now.addr)
			}
		case opCopy:
			emit()
		case opAdvancePC:
			now.addr += step * c.ULEB()
		case opAdvanceLine:
			now.line += uint64(c.SLEB())
		case opSetFile:
			now.file = c.ULEB()
		case opSetColumn:
			now.column = c.ULEB()
		case opConstAddPC:
			now.addr += step * uint64((255-firstSpecial)/lineRange)
		case opFixedAdvancePC:
			now.addr += uint64(c.U16())
		default:
			for range operands[op-1] {
				c.ULEB()
			}
		}
	}
	return c.Err()
}

// readFiles reads the tables of directories and files. Before version 5 both
// leave out their first row.
func (u *unit) readFiles(c *cursor.Cursor, version uint16) {
	if version >= 5 {
		directories := u.readPaths(c, nil)
		for i := 1; i < len(directories); i++ {
			directories[i] = u.join(c, directories, 0, directories[i])
		}
		u.files = u.readPaths(c, directories)
		return
	}
	directories := []string{u.text(u.root.directory)}
	for name := c.CString(); len(name) > 0; name = c.CString() {
		directories = append(directories, u.join(c, directories, 0, string(name)))
	}
	u.files = []string{""}
	for name := c.CString(); len(name) > 0; name = c.CString() {
		u.files = append(u.files, u.join(c, directories, c.ULEB(), string(name)))
		c.ULEB() // the file's time
		c.ULEB() // and size
	}
}

func (u *unit) readPaths(c *cursor.Cursor, directories []string) (paths []string) {
	const pathColumn, directoryColumn = 1, 2 // DW_LNCT_*
	type column struct {
		content uint64
		field
	}
	columns := make([]column, c.U8())
	for i := range columns {
		columns[i] = column{c.ULEB(), field{form: form(c.ULEB())}}
	}
	for rows := c.ULEB(); rows > 0 && u.charge(c, len(columns)); rows-- {
		var name, directory value
		for _, column := range columns {
			switch v := column.read(c); column.content {
			case pathColumn:
				name = v
			case directoryColumn:
				directory = v
			}
		}
		paths = append(paths, u.join(c, directories, directory.number, u.text(name)))
	}
	return paths
}

func (u *unit) join(c *cursor.Cursor, directories []string, index uint64, name string) string {
	if !path.IsAbs(name) && index < uint64(len(directories)) {
		name = path.Join(directories[index], name)
	}
	u.charge(c, 32+len(name))
	return name
}
