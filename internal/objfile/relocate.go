package objfile

import (
	"debug/elf"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/perfspewd/perfspewd/internal/cursor"
)

type relocation struct {
	target uint32 // a section
	offset uint64
	kind   relocationKind
	value  uint64 // the symbol plus the addend
}

type relocationKind struct {
	machine elf.Machine
	number  uint32
}

func x86(r elf.R_X86_64) relocationKind  { return relocationKind{elf.EM_X86_64, uint32(r)} }
func arm(r elf.R_AARCH64) relocationKind { return relocationKind{elf.EM_AARCH64, uint32(r)} }
func riscv(r elf.R_RISCV) relocationKind { return relocationKind{elf.EM_RISCV, uint32(r)} }

type operation int

const (
	set operation = iota
	setRelative
	add
	subtract
)

// rules has the relocations that occur in DWARF and .eh_frame. RISC-V leaves
// even the distance between two labels to the linker.
var rules = map[relocationKind]struct {
	operation operation
	bits      int // 0 for a ULEB128
}{
	x86(elf.R_X86_64_64): {set, 64}, x86(elf.R_X86_64_32): {set, 32}, x86(elf.R_X86_64_32S): {set, 32},
	x86(elf.R_X86_64_PC64): {setRelative, 64}, x86(elf.R_X86_64_PC32): {setRelative, 32},

	arm(elf.R_AARCH64_ABS64): {set, 64}, arm(elf.R_AARCH64_ABS32): {set, 32},
	arm(elf.R_AARCH64_PREL64): {setRelative, 64}, arm(elf.R_AARCH64_PREL32): {setRelative, 32},

	riscv(elf.R_RISCV_64): {set, 64}, riscv(elf.R_RISCV_32): {set, 32}, riscv(elf.R_RISCV_32_PCREL): {setRelative, 32},
	riscv(elf.R_RISCV_SET6): {set, 6}, riscv(elf.R_RISCV_SET8): {set, 8},
	riscv(elf.R_RISCV_SET16): {set, 16}, riscv(elf.R_RISCV_SET32): {set, 32},
	riscv(elf.R_RISCV_ADD8): {add, 8}, riscv(elf.R_RISCV_ADD16): {add, 16},
	riscv(elf.R_RISCV_ADD32): {add, 32}, riscv(elf.R_RISCV_ADD64): {add, 64},
	riscv(elf.R_RISCV_SUB6): {subtract, 6}, riscv(elf.R_RISCV_SUB8): {subtract, 8},
	riscv(elf.R_RISCV_SUB16): {subtract, 16},
	riscv(elf.R_RISCV_SUB32): {subtract, 32}, riscv(elf.R_RISCV_SUB64): {subtract, 64},
	riscv(60): {set, 0}, riscv(61): {subtract, 0}, // R_RISCV_SET_ULEB128 and R_RISCV_SUB_ULEB128
}

// oftenUnchanged has the relocations of code that may well leave its bytes as they are.
var oftenUnchanged = []relocationKind{
	arm(elf.R_AARCH64_MOVW_UABS_G3), arm(elf.R_AARCH64_ADD_ABS_LO12_NC), arm(elf.R_AARCH64_LDST64_ABS_LO12_NC),
	riscv(elf.R_RISCV_RELAX), riscv(elf.R_RISCV_ALIGN), riscv(elf.R_RISCV_BRANCH), riscv(elf.R_RISCV_JAL),
	riscv(elf.R_RISCV_RVC_BRANCH), riscv(elf.R_RISCV_RVC_JUMP),
}

// relocations yields those of the wanted sections, while the budget lasts.
func (f *File) relocations(b *budget, wanted func(index int) bool) iter.Seq[relocation] {
	const size, withAddends = 24, elf.SHT_RELA //nolint:misspell // ELF's own word
	return func(yield func(relocation) bool) {
		for _, s := range f.sections {
			if !f.relocatable || s.kind != withAddends || int(s.info) >= len(f.sections) || !wanted(int(s.info)) {
				continue
			}
			for c := cursor.New(s.data); c.Len() >= size && b.spend(size); {
				r := relocation{target: s.info, offset: c.U64(), kind: relocationKind{f.Machine, c.U32()}}
				r.value = f.symbol(&f.symtab, int(c.U32())).Start + c.U64()
				if !yield(r) {
					return
				}
			}
		}
	}
}

// relocated returns the contents that a section has once it is linked at addr.
func (f *File) relocated(index int, addr uint64) []byte {
	s := &f.sections[index]
	data := slices.Clone(s.data)
	b := newBudget(len(f.data))
	for r := range f.relocations(&b, func(i int) bool { return i == index }) {
		rule, ok := rules[r.kind]
		if !ok || r.offset >= uint64(len(data)) {
			continue
		}
		update(data[r.offset:], rule.bits, func(old uint64) uint64 {
			return [...]uint64{
				set: r.value, setRelative: r.value - addr - r.offset, add: old + r.value, subtract: old - r.value,
			}[rule.operation]
		})
	}
	return data
}

// update changes the number at the start of field, and keeps its width.
func update(field []byte, bits int, change func(uint64) uint64) {
	if bits == 0 {
		old, n := binary.Uvarint(field)
		for i, v := 0, change(old); i < n; i, v = i+1, v>>7 {
			field[i] = field[i]&0x80 | byte(v)&0x7f
		}
		return
	}
	var word [8]byte
	copy(word[:], field)
	old, mask := binary.LittleEndian.Uint64(word[:]), ^uint64(0)>>(64-bits)
	binary.LittleEndian.PutUint64(word[:], old&^mask|change(old)&mask)
	copy(field, word[:])
}
