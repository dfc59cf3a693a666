package abi

// aapcs64 is the convention of arm64 on Linux.
type aapcs64 struct{ allocator }

func (c *aapcs64) argument(t *Type) []Copy {
	const registers = 8
	if members := homogeneousFloats(t); members != nil {
		if c.floats+len(members) > registers {
			c.floats = registers
			return c.stack(t)
		}
		var copies []Copy
		for _, m := range members {
			copies = append(copies, c.register(FloatRegs, m.Offset, m.Type.Size))
		}
		return copies
	}
	if t.Size > 2*wordSize {
		return byReference(c, t)
	}
	c.ints = alignUp(c.ints, words(t.Align))
	if c.ints+words(t.Size) > registers {
		c.ints = registers
		return c.stack(t)
	}
	return c.intRegisters(t)
}

func (*aapcs64) result(t *Type) ([]Copy, int) {
	const x8 = 8
	copies := new(aapcs64).argument(t)
	if copies[0].Indirect {
		return nil, x8
	}
	return copies, noBuffer
}

// homogeneousFloats returns the members of a value that is one to four floats
// of the same size, and nil for any other.
func homogeneousFloats(t *Type) (members []Field) {
	for leaf := range t.leaves() {
		members = append(members, leaf)
		if len(members) > 4 || leaf.Type.Kind != Float || leaf.Type.Size != members[0].Type.Size {
			return nil
		}
	}
	return members
}
