package ehframe

import (
	"bytes"
	"fmt"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

// maxCIE bounds what is copied for each lookup. Compilers write about 10 bytes.
const maxCIE = 64 << 10

// parsedCIE adds what is needed only to read a CIE's FDEs.
type parsedCIE struct {
	CIE
	encoding  byte
	augmented bool
}

// Parse returns the FDEs of a section that lies at addr, up to its end or its
// terminator. Their instructions point into the section.
func Parse(section []byte, addr uint64) ([]FDE, error) { return parse(section, addr, false) }

// ParseDebug is Parse for a .debug_frame, which marks and refers to CIEs in another way.
func ParseDebug(section []byte) ([]FDE, error) { return parse(section, 0, true) }

func parse(section []byte, addr uint64, debug bool) ([]FDE, error) {
	var fdes []FDE
	cies := map[int]parsedCIE{}
	for all := cursor.New(section); all.Len() >= 4; {
		offset := all.Offset()
		length := all.U32()
		if length == 0 {
			break
		}
		c := cursor.New(all.Bytes(uint64(length)))
		id := c.U32()
		isCIE, cieOffset := id == 0, offset+4-int(id)
		if debug {
			isCIE, cieOffset = id == ^uint32(0), int(id)
		}
		if isCIE {
			cies[offset] = parseCIE(&c)
		} else if cie, ok := cies[cieOffset]; ok {
			fdes = append(fdes, parseFDE(&c, cie, addr+uint64(offset)+8))
		} else {
			c.Fail("its CIE is missing")
		}
		for _, err := range []error{all.Err(), c.Err()} {
			if err != nil {
				return nil, fmt.Errorf(".eh_frame entry at offset %d: %w", offset, err)
			}
		}
	}
	return fdes, nil
}

func parseCIE(c *cursor.Cursor) parsedCIE {
	version := c.U8()
	if version != 1 && version != 3 && version != 4 {
		c.Fail("CIE version %d is not 1, 3 or 4", version)
	}
	letters, augmented := bytes.CutPrefix(c.CString(), []byte("z"))
	if version == 4 {
		c.U16() // the sizes of an address and a segment
	}
	cie := parsedCIE{augmented: augmented}
	cie.CodeAlign, cie.DataAlign, cie.ReturnRegister = c.ULEB(), c.SLEB(), c.U8()

	var data cursor.Cursor
	if augmented {
		data = cursor.New(c.Bytes(c.ULEB()))
	}
	for _, letter := range letters {
		switch letter {
		case 'R':
			cie.encoding = data.U8()
		case 'P':
			readValue(&data, data.U8())
		case 'L':
			data.U8()
		case 'S':
			cie.Signal = true
		case 'B', 'G': // marks without data
		default:
			data.Fail("unknown letter %q", letter)
		}
	}
	if data.Err() != nil {
		c.Fail("CIE augmentation %q: %w", letters, data.Err())
	}
	if c.Len() > maxCIE {
		c.Fail("the CIE has %d bytes of rules, over the limit of %d", c.Len(), maxCIE)
	}
	cie.Instructions = string(c.Rest())
	return cie
}

// parseFDE reads an FDE whose start field lies at fieldAddr.
func parseFDE(c *cursor.Cursor, cie parsedCIE, fieldAddr uint64) FDE {
	fde := FDE{CIE: cie.CIE, Start: readValue(c, cie.encoding), Size: readValue(c, cie.encoding)}
	switch cie.encoding & 0xf0 {
	case absptr, textrel: // only the caller knows where the text is
	case pcrel:
		fde.Start += fieldAddr
	default:
		c.Fail("pointer encoding %#x is neither absolute nor pc-relative", cie.encoding)
	}
	if cie.augmented {
		c.Bytes(c.ULEB())
	}
	fde.Instructions = c.Rest()
	return fde
}

func readValue(c *cursor.Cursor, encoding byte) uint64 {
	switch encoding & 0x0f {
	case absptr, udata8, sdata8:
		return c.U64()
	case udata4:
		return uint64(c.U32())
	case sdata4:
		return uint64(int32(c.U32()))
	case udata2:
		return uint64(c.U16())
	case sdata2:
		return uint64(int16(c.U16()))
	case uleb128:
		return c.ULEB()
	case sleb128:
		return uint64(c.SLEB())
	}
	c.Fail("unknown pointer encoding %#x", encoding)
	return 0
}
