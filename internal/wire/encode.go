package wire

import (
	"unsafe"

	"github.com/perfspewd/perfspewd/debuginfo"
)

// EncodedSize returns how many bytes Append adds.
func (f *Function) EncodedSize() int {
	size := HeaderSize + loadSize + sectionSize(len(f.Name)) + sectionSize(len(f.Code)) +
		TableSize(&f.Lines) + sectionSize(lineSize*len(f.Plain)) +
		sectionSize(len(f.IRExtension)) + sectionSize(len(f.IR)) + sectionSize(len(f.EHFrame)) + sectionSize(len(f.CFI))
	for i := range f.Passes {
		size += HeaderSize + 4 + len(f.Passes[i].Name) + len(f.Passes[i].Graph)
	}
	for i := range f.MoreIR {
		size += HeaderSize + 4 + len(f.MoreIR[i].Extension) + len(f.MoreIR[i].Text)
	}
	return size
}

// Append adds a load frame to dst.
func (f *Function) Append(dst []byte) []byte {
	var flags uint16
	if f.Replay {
		flags = FlagReplay
	}
	start := len(dst)
	dst = AppendHeader(dst, TypeLoad, flags, 0)
	dst = le.AppendUint32(le.AppendUint64(le.AppendUint64(dst, f.Time), f.Addr), f.Size)
	dst = appendSection(dst, sectionName, f.Name)
	dst = appendSection(dst, sectionCode, f.Code)
	dst = AppendTable(dst, &f.Lines)
	dst = appendSection(dst, sectionLines, bytesOf(f.Plain))
	dst = appendSection(dst, sectionExtension, f.IRExtension)
	dst = appendSection(dst, sectionIR, f.IR)
	for _, p := range f.Passes {
		dst = appendNamed(dst, sectionPass, p.Name, p.Graph)
	}
	for _, ir := range f.MoreIR {
		dst = appendNamed(dst, sectionMoreIR, ir.Extension, ir.Text)
	}
	dst = appendSection(dst, sectionEHFrame, f.EHFrame)
	dst = appendSection(dst, sectionCFI, f.CFI)
	le.PutUint32(dst[start:], uint32(len(dst)-start))
	return dst
}

func appendNamed(dst []byte, t Type, name string, body []byte) []byte {
	dst = AppendHeader(dst, t, 0, 4+len(name)+len(body))
	return append(append(le.AppendUint32(dst, uint32(len(name))), name...), body...)
}

// TableSize returns how many bytes AppendTable adds.
func TableSize(t *debuginfo.Table) int {
	size := sectionSize(entrySize*len(t.Entries)) + sectionSize(entrySize*len(t.Others))
	for _, file := range t.Files {
		size += HeaderSize + len(file)
	}
	for i := range t.Frames {
		size += HeaderSize + frameSize + len(t.Frames[i].Name)
	}
	return size
}

// AppendTable adds the sections that hold t to dst.
func AppendTable(dst []byte, t *debuginfo.Table) []byte {
	for _, file := range t.Files {
		dst = append(AppendHeader(dst, sectionFile, 0, len(file)), file...)
	}
	for _, f := range t.Frames {
		dst = AppendHeader(dst, sectionFrame, 0, frameSize+len(f.Name))
		dst = append(append(dst, bytesOf([]uint32{f.Parent, f.File, f.Line, f.Column})...), f.Name...)
	}
	return appendSection(appendSection(dst, sectionEntries, bytesOf(t.Entries)), sectionOthers, bytesOf(t.Others))
}

// An empty section is left out.
func sectionSize(body int) int {
	if body == 0 {
		return 0
	}
	return HeaderSize + body
}

func appendSection[T string | []byte](dst []byte, t Type, body T) []byte {
	if len(body) == 0 {
		return dst
	}
	return append(le.AppendUint64(dst, uint64(HeaderSize+len(body))|uint64(t)<<32), body...)
}

// bytesOf returns the memory of s, which on a little-endian machine is its encoding.
func bytesOf[T Line | debuginfo.Entry | uint32](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}

// EncodedSize returns how many bytes Append adds.
func (m *Move) EncodedSize() int { return HeaderSize + moveSize + sectionSize(len(m.Code)) }

// Append adds a move frame to dst.
func (m *Move) Append(dst []byte) []byte {
	dst = AppendHeader(dst, TypeMove, 0, m.EncodedSize()-HeaderSize)
	dst = le.AppendUint64(le.AppendUint64(le.AppendUint64(dst, m.Time), m.From), m.To)
	return appendSection(dst, sectionCode, m.Code)
}

// EncodedSize returns how many bytes Append adds.
func (Unload) EncodedSize() int { return HeaderSize + unloadSize }

// Append adds an unload frame to dst.
func (u Unload) Append(dst []byte) []byte {
	return le.AppendUint64(le.AppendUint64(AppendHeader(dst, TypeUnload, 0, unloadSize), u.Time), u.Addr)
}
