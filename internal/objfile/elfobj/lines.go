package elfobj

import (
	"cmp"
	"encoding/binary"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
)

// The opcodes of a line program (DW_LNS_* and DW_LNE_*).
const (
	opCopy, opAdvancePC, opAdvanceLine, opSetFile, opSetColumn = 1, 2, 3, 4, 5
	opEndSequence, opSetAddress                                = 1, 2

	lineBase, lineRange, opcodeBase = -5, 14, 13
)

// lineParameters are a program's header from the instruction length to the
// directories, of which there are none.
var lineParameters = []byte{1, 1, 1, lineBase & 0xff, lineRange, opcodeBase, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0}

// fileName keeps an empty name from ending the list of files.
func fileName(name string) string { return cmp.Or(name, "<unknown>") }

func appendLineProgram(dst []byte, f *Function) []byte {
	start := len(dst)
	dst = le.AppendUint16(le.AppendUint32(dst, 0), dwarfVersion)
	header := len(dst)
	dst = append(le.AppendUint32(dst, 0), lineParameters...)
	for _, file := range f.Lines.Files {
		dst = append(appendString(dst, fileName(file)), 0, 0, 0)
	}
	dst = append(dst, 0)
	setLength(dst, header)

	dst = le.AppendUint64(append(dst, 0, 9, opSetAddress), f.Addr)
	state := debuginfo.Entry{Line: 1}
	for _, e := range f.Lines.Entries[:len(f.Lines.Entries)-1] {
		if e.File != state.File {
			dst = binary.AppendUvarint(append(dst, opSetFile), uint64(e.File)+1)
		}
		if e.Column != state.Column {
			dst = binary.AppendUvarint(append(dst, opSetColumn), uint64(e.Column))
		}
		dst = appendRow(dst, int64(e.Offset-state.Offset), int64(e.Line)-int64(state.Line))
		state = e
	}
	dst = binary.AppendUvarint(append(dst, opAdvancePC), f.Size-uint64(state.Offset))
	dst = append(dst, 0, 1, opEndSequence)
	setLength(dst, start)
	return dst
}

func appendRow(dst []byte, bytes, lines int64) []byte {
	if special := lines - lineBase + lineRange*bytes + opcodeBase; lines >= lineBase && lines < lineBase+lineRange && special <= 0xff {
		return append(dst, byte(special))
	}
	dst = binary.AppendUvarint(append(dst, opAdvancePC), uint64(bytes))
	return append(ehframe.AppendSLEB(append(dst, opAdvanceLine), lines), opCopy)
}
