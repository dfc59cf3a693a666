package objfile

import (
	"debug/dwarf"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

// A form is the encoding of a value (DW_FORM_*).
type form uint64

const (
	formAddr          form = 0x01
	formBlock2        form = 0x03
	formBlock4        form = 0x04
	formString        form = 0x08
	formBlock         form = 0x09
	formBlock1        form = 0x0a
	formSdata         form = 0x0d
	formStrp          form = 0x0e
	formUdata         form = 0x0f
	formRefAddr       form = 0x10
	formRefUdata      form = 0x15
	formSecOffset     form = 0x17
	formExprloc       form = 0x18
	formFlagPresent   form = 0x19
	formStrx          form = 0x1a
	formAddrx         form = 0x1b
	formLineStrp      form = 0x1f
	formImplicitConst form = 0x21
	formLoclistx      form = 0x22
	formRnglistx      form = 0x23
	formStrx1         form = 0x25
	formStrx4         form = 0x28
	formAddrx1        form = 0x29
	formAddrx4        form = 0x2c
	// These two point into the file in which dwz keeps what several files share.
	formRefShared  form = 0x1f20
	formStrpShared form = 0x1f21
)

// fixedSizes has the forms of a fixed size, in 32-bit DWARF for a 64-bit machine.
var fixedSizes = [...]uint8{
	formAddr: 8, formStrp: 4, formRefAddr: 4, formSecOffset: 4, formLineStrp: 4,
	0x0b: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1e: 16, // data1 to data16
	0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8, 0x20: 8, // ref1 to ref8, ref_sig8
	0x0c:      1, // flag
	formStrx1: 1, 2, 3, 4,
	formAddrx1: 1, 2, 3, 4,
}

// A value is an attribute's value as it is stored. Its form is 0 if it is absent.
type value struct {
	form   form
	number uint64
	text   []byte
}

// A field describes one attribute of an entry, or one column of a file table.
type field struct {
	attribute dwarf.Attr
	form      form
	constant  int64
}

func (f field) read(c *cursor.Cursor) value {
	v := value{form: f.form}
	if f.form < form(len(fixedSizes)) && fixedSizes[f.form] > 0 {
		for i, b := range c.Bytes(uint64(fixedSizes[f.form])) {
			v.number |= uint64(b) << (8 * i)
		}
		return v
	}
	switch f.form {
	case formUdata, formRefUdata, formStrx, formAddrx, formLoclistx, formRnglistx:
		v.number = c.ULEB()
	case formRefShared, formStrpShared:
		v.number = uint64(c.U32())
	case formSdata:
		v.number = uint64(c.SLEB())
	case formImplicitConst:
		v.number = uint64(f.constant)
	case formString:
		v.text = c.CString()
	case formBlock, formExprloc:
		c.Bytes(c.ULEB())
	case formBlock1:
		c.Bytes(uint64(c.U8()))
	case formBlock2:
		c.Bytes(uint64(c.U16()))
	case formBlock4:
		c.Bytes(uint64(c.U32()))
	case formFlagPresent:
	default:
		c.Fail("form %#x is unknown", uint64(f.form))
	}
	return v
}

func (v value) isAddress() bool {
	return v.form == formAddr || v.form == formAddrx || v.form >= formAddrx1 && v.form <= formAddrx4
}

func (u *unit) address(v value) uint64 {
	if v.form == formAddr || !v.isAddress() {
		return v.number
	}
	c := cursor.At(u.addresses, u.root.addrBase.number+8*v.number)
	return c.U64()
}

func (u *unit) text(v value) string {
	switch {
	case v.form == formStrp:
		return u.stringAt(u.strings, v.number)
	case v.form == formStrpShared && u.shared() != nil:
		return u.stringAt(u.shared().strings, v.number)
	case v.form == formLineStrp:
		return u.stringAt(u.lineStrings, v.number)
	case v.form == formStrx || v.form >= formStrx1 && v.form <= formStrx4:
		c := cursor.At(u.stringOffsets, u.root.strOffsetsBase.number+4*v.number)
		return u.stringAt(u.strings, uint64(c.U32()))
	case u.spend(len(v.text)):
		return string(v.text)
	}
	return ""
}
