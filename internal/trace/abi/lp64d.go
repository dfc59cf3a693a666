package abi

// lp64d is the convention of riscv64 with double-precision floats in hardware.
type lp64d struct{ allocator }

const riscvRegisters = 8

func (c *lp64d) argument(t *Type) []Copy {
	if copies := c.withFloats(t); copies != nil {
		return copies
	}
	switch free := riscvRegisters - c.ints; {
	case t.Size > 2*wordSize:
		return byReference(c, t)
	case free >= words(t.Size):
		return c.intRegisters(t)
	case free == 1:
		rest := c.stack(scalar(Uint, t.Size-wordSize))[0]
		rest.offset = wordSize
		return []Copy{c.register(IntRegs, 0, wordSize), rest}
	default:
		return c.stack(t)
	}
}

// withFloats gives each member a register, for a value that is a float, two
// floats, or a float and an integer. A pointer does not count as an integer.
func (c *lp64d) withFloats(t *Type) (copies []Copy) {
	after := c.allocator
	for leaf := range t.leaves() {
		if len(copies) == 2 || leaf.Type.Kind == Pointer || leaf.Type.Size > wordSize {
			return nil
		}
		space := IntRegs
		if leaf.Type.Kind == Float {
			space = FloatRegs
		}
		copies = append(copies, after.register(space, leaf.Offset, leaf.Type.Size))
	}
	if after.floats == c.floats || after.floats > riscvRegisters || after.ints > riscvRegisters {
		return nil
	}
	c.allocator = after
	return copies
}

func (c *lp64d) result(t *Type) ([]Copy, int) {
	const a0 = 0
	copies := new(lp64d).argument(t)
	if copies[0].Indirect {
		c.ints++
		return nil, a0
	}
	return copies, noBuffer
}
