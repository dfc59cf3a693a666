package abi

import (
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"strconv"
)

// Value is an argument list or a result, as it would lie in memory.
type Value struct {
	Type  *Type
	Bytes []byte
}

// Field returns the i-th member of a struct.
func (v Value) Field(i int) Value {
	f := &v.Type.Fields[i]
	return Value{f.Type, v.Bytes[f.Offset:][:f.Type.Size]}
}

// Append adds the value to b for people to read: {x=1.5, y=[1, 2]}.
func (v Value) Append(b []byte) []byte { return v.format(b, false) }

// AppendFields is Append for a struct without its braces.
func (v Value) AppendFields(b []byte) []byte { return v.formatFields(b, false) }

// AppendJSON adds the value to b as JSON. A field without a name goes by its
// position; pointers, infinities and NaN are strings.
func (v Value) AppendJSON(b []byte) []byte { return v.format(b, true) }

func (v Value) String() string { return string(v.Append(nil)) }

func (v Value) format(b []byte, json bool) []byte {
	switch v.Type.Kind {
	case Bool:
		return strconv.AppendBool(b, v.Bytes[0] != 0)
	case Int, Uint:
		return v.formatInteger(b)
	case Pointer:
		b = append(quote(b, json), "0x"...)
		return quote(strconv.AppendUint(b, v.bits(), 16), json)
	case Float:
		f := math.Float64frombits(v.bits())
		if v.Type.Size == 4 {
			f = float64(math.Float32frombits(uint32(v.bits())))
		}
		quoted := json && (math.IsNaN(f) || math.IsInf(f, 0))
		return quote(strconv.AppendFloat(quote(b, quoted), f, 'g', -1, 8*v.Type.Size), quoted)
	case Struct:
		return append(v.formatFields(append(b, '{'), json), '}')
	case Array:
		b = append(b, '[')
		for at := 0; at < len(v.Bytes); at += v.Type.Elem.Size {
			b = Value{v.Type.Elem, v.Bytes[at:][:v.Type.Elem.Size]}.format(separate(b, at, json), json)
		}
		return append(b, ']')
	default:
		return b
	}
}

func (v Value) formatFields(b []byte, json bool) []byte {
	for i := range v.Type.Fields {
		b = separate(b, i, json)
		if json {
			// Names are identifiers, which need no escapes.
			b = append(append(append(b, '"'), v.Type.key(i)...), `":`...)
		} else if name := v.Type.Fields[i].Name; name != "" {
			b = append(append(b, name...), '=')
		}
		b = v.Field(i).format(b, json)
	}
	return b
}

func (v Value) formatInteger(b []byte) []byte {
	size := len(v.Bytes)
	switch {
	case size > wordSize:
		bigEndian := slices.Clone(v.Bytes)
		slices.Reverse(bigEndian)
		n := new(big.Int).SetBytes(bigEndian)
		if v.Type.Kind == Int && n.Bit(8*size-1) == 1 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
		}
		return n.Append(b, 10)
	case v.Type.Kind == Int:
		unused := 64 - 8*size
		return strconv.AppendInt(b, int64(v.bits())<<unused>>unused, 10)
	default:
		return strconv.AppendUint(b, v.bits(), 10)
	}
}

func (v Value) bits() uint64 {
	switch len(v.Bytes) {
	case 1:
		return uint64(v.Bytes[0])
	case 2:
		return uint64(binary.LittleEndian.Uint16(v.Bytes))
	case 4:
		return uint64(binary.LittleEndian.Uint32(v.Bytes))
	default:
		return binary.LittleEndian.Uint64(v.Bytes)
	}
}

func quote(b []byte, needed bool) []byte {
	if needed {
		return append(b, '"')
	}
	return b
}

func separate(b []byte, position int, json bool) []byte {
	switch {
	case position == 0:
		return b
	case json:
		return append(b, ',')
	default:
		return append(b, ", "...)
	}
}
