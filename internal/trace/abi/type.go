// Package abi finds the arguments and result of a call in a snapshot of its
// registers and stack, by the C calling conventions of Linux on x86-64 (System
// V), arm64 (AAPCS64) and riscv64 (LP64D). It touches no process.
package abi

import (
	"iter"
	"strconv"
)

// Kind is the sort of a type.
type Kind uint8

// The kinds of types.
const (
	Void Kind = iota
	Bool
	Int
	Uint
	Float
	Pointer
	Struct
	Array
)

// Type is a C type with its natural layout, which the three ABIs share.
type Type struct {
	Kind        Kind
	Size, Align int
	Fields      []Field // of a Struct
	Elem        *Type   // of an Array
}

// Field is a member of a struct, or a parameter.
type Field struct {
	Name   string // may be empty
	Type   *Type
	Offset int
}

// Signature is the type of a function. The parameters are held as the fields
// of a struct, with the receiver and the hidden context first.
type Signature struct {
	Params *Type
	Result *Type
}

const wordSize = 8

var scalars = map[string]*Type{
	"bool": scalar(Bool, 1), "ptr": scalar(Pointer, 8),
	"f32": scalar(Float, 4), "f64": scalar(Float, 8),
	"i8": scalar(Int, 1), "i16": scalar(Int, 2), "i32": scalar(Int, 4), "i64": scalar(Int, 8), "i128": scalar(Int, 16),
	"u8": scalar(Uint, 1), "u16": scalar(Uint, 2), "u32": scalar(Uint, 4), "u64": scalar(Uint, 8), "u128": scalar(Uint, 16),
}

func scalar(kind Kind, size int) *Type { return &Type{Kind: kind, Size: size, Align: size} }

func structOf(fields []Field) *Type {
	t := &Type{Kind: Struct, Align: 1, Fields: fields}
	for i, f := range fields {
		fields[i].Offset = alignUp(t.Size, f.Type.Align)
		t.Size = fields[i].Offset + f.Type.Size
		t.Align = max(t.Align, f.Type.Align)
	}
	t.Size = alignUp(t.Size, t.Align)
	return t
}

// key names the i-th field where every field needs a name.
func (t *Type) key(i int) string {
	if name := t.Fields[i].Name; name != "" {
		return name
	}
	return strconv.Itoa(i)
}

// leaves yields the scalars that make up t, with their offsets.
func (t *Type) leaves() iter.Seq[Field] {
	return func(yield func(Field) bool) { t.walk(0, yield) }
}

func (t *Type) walk(offset int, yield func(Field) bool) bool {
	switch t.Kind {
	case Struct:
		for _, f := range t.Fields {
			if !f.Type.walk(offset+f.Offset, yield) {
				return false
			}
		}
	case Array:
		for at := 0; at < t.Size; at += t.Elem.Size {
			if !t.Elem.walk(offset+at, yield) {
				return false
			}
		}
	default:
		return yield(Field{Type: t, Offset: offset})
	}
	return true
}

func alignUp(n, to int) int { return (n + to - 1) / to * to }

func words(size int) int { return alignUp(size, wordSize) / wordSize }
