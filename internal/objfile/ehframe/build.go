package ehframe

import "encoding/binary"

var le = binary.LittleEndian

// Build returns an .eh_frame to lie at addr, and the .eh_frame_hdr to lie right
// after it. The FDEs must be sorted by Start, and within 2 GiB of addr.
func Build(fdes []FDE, addr uint64) (section, header []byte) {
	cies := map[CIE]int{}
	offsets := make([]int, len(fdes))
	for i, fde := range fdes {
		cie, ok := cies[fde.CIE]
		if !ok {
			cie = len(section)
			cies[fde.CIE] = cie
			section = appendCIE(section, fde.CIE)
		}
		start := len(section)
		offsets[i] = start
		section = le.AppendUint32(section, 0)
		section = le.AppendUint32(section, uint32(len(section)-cie))
		section = le.AppendUint32(section, uint32(fde.Start-addr-uint64(len(section))))
		section = le.AppendUint32(section, uint32(fde.Size))
		section = append(section, 0) // no augmentation data
		section = endEntry(append(section, fde.Instructions...), start)
	}
	section = le.AppendUint32(section, 0)

	size := len(section)
	header = append(header, 1, pcrel|sdata4, udata4, datarel|sdata4)
	header = le.AppendUint32(header, uint32(-size-4))
	header = le.AppendUint32(header, uint32(len(fdes)))
	for i, fde := range fdes {
		header = le.AppendUint32(header, uint32(fde.Start-addr-uint64(size)))
		header = le.AppendUint32(header, uint32(offsets[i]-size))
	}
	return section, header
}

func appendCIE(dst []byte, cie CIE) []byte {
	start := len(dst)
	dst = append(le.AppendUint64(dst, 0), "\x01zR"...)
	if cie.Signal {
		dst = append(dst, 'S')
	}
	dst = AppendSLEB(binary.AppendUvarint(append(dst, 0), cie.CodeAlign), cie.DataAlign)
	dst = append(dst, cie.ReturnRegister, 1, pcrel|sdata4)
	return endEntry(append(dst, cie.Instructions...), start)
}

// endEntry pads the entry that begins at start with DW_CFA_nop, and sets its length.
func endEntry(dst []byte, start int) []byte {
	dst = append(dst, make([]byte, -len(dst)&3)...)
	le.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

// AppendSLEB appends v as a signed LEB128 number.
func AppendSLEB(dst []byte, v int64) []byte {
	for ; v < -64 || v > 63; v >>= 7 {
		dst = append(dst, byte(v)|0x80)
	}
	return append(dst, byte(v)&0x7f)
}
