package wire

import "github.com/perfspewd/perfspewd/internal/cursor"

// A NoteKind says what a Note tells.
type NoteKind uint32

// The kinds of note. A reader skips those that it does not know.
const (
	// NoteCompiled says that a compilation ended, after Number nanoseconds if that is known.
	NoteCompiled NoteKind = iota + 1
	// NoteReason says why code is about to be unloaded.
	NoteReason
	// NoteEvent tells of something that made no code, such as an abort or a deoptimization.
	NoteEvent
	// NotePatch has, as its Text, the new bytes of live code.
	NotePatch
)

const noteSize = 28

// A Note is part of the history of the code that lies at Addr at Time. An event may have no address.
type Note struct {
	Time, Addr, Number uint64
	Kind               NoteKind
	Text               string
}

// EncodedSize returns how many bytes Append adds.
func (n Note) EncodedSize() int { return HeaderSize + noteSize + len(n.Text) }

// Append adds a note frame to dst. A side file has the same record.
func (n Note) Append(dst []byte) []byte {
	dst = le.AppendUint64(AppendHeader(dst, TypeNote, 0, noteSize+len(n.Text)), n.Time)
	dst = le.AppendUint32(le.AppendUint64(le.AppendUint64(dst, n.Addr), n.Number), uint32(n.Kind))
	return append(dst, n.Text...)
}

// ParseNote decodes a note's body.
func ParseNote(body []byte) (Note, error) {
	c := cursor.New(body)
	n := Note{Time: c.U64(), Addr: c.U64(), Number: c.U64(), Kind: NoteKind(c.U32()), Text: string(c.Rest())}
	return n, frameError("note", c.Err())
}
