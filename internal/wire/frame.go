// Package wire encodes and decodes the frames of docs/protocol.md.
package wire

import (
	"encoding/binary"
	"fmt"
)

var le = binary.LittleEndian

const (
	// Version is the protocol's version.
	Version = 1
	// HeaderSize is the size of a frame's size, type and flags.
	HeaderSize = 8
	// MaxFrame is the size of the largest frame, and of the largest function.
	MaxFrame = 128 << 20
)

// Type says what a frame holds. Unknown types are skipped.
type Type uint16

// Frames from a producer or a command.
const (
	TypeHello Type = iota + 1
	TypeLoad
	TypeMove
	TypeUnload
	TypeFlush
	TypeRing
	TypeWake
	TypeShare
	TypeRequest
	TypeNote
)

// Frames from the daemon.
const (
	TypeWelcome Type = iota + 64
	TypeMode
	TypeFlushed
	TypeError
	TypeResponse
	TypeProgress
)

// A Frame is a typed run of bytes. The sections of a load are frames too.
type Frame struct {
	Type  Type
	Flags uint16
	Body  []byte
}

// Size returns the frame's encoded size.
func (f Frame) Size() int { return HeaderSize + len(f.Body) }

// Append adds the encoded frame to dst.
func (f Frame) Append(dst []byte) []byte {
	return append(AppendHeader(dst, f.Type, f.Flags, len(f.Body)), f.Body...)
}

// AppendHeader starts a frame whose body has the given size.
func AppendHeader(dst []byte, t Type, flags uint16, body int) []byte {
	return le.AppendUint64(dst, uint64(uint32(HeaderSize+body))|uint64(t)<<32|uint64(flags)<<48)
}

// Split returns the frame at the start of data, and its size. If the size
// exceeds len(data), that much is needed and there is no frame yet.
func Split(data []byte) (f Frame, size int, err error) {
	if len(data) < HeaderSize {
		return Frame{}, HeaderSize, nil
	}
	size = int(le.Uint32(data))
	if size < HeaderSize || size > MaxFrame {
		return Frame{}, 0, fmt.Errorf("a frame claims %d bytes; its size counts its %d-byte header and is at most %d", size, HeaderSize, MaxFrame)
	}
	if size > len(data) {
		return Frame{}, size, nil
	}
	return Frame{Type(le.Uint16(data[4:])), le.Uint16(data[6:]), data[HeaderSize:size:size]}, size, nil
}
