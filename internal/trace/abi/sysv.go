package abi

// sysV is the System V convention of x86-64.
type sysV struct{ allocator }

func (c *sysV) argument(t *Type) []Copy {
	if t.Size > 2*wordSize {
		return c.stack(t)
	}
	// An 8-byte part goes in a float register only if it holds nothing but floats.
	spaces := [2]Space{FloatRegs, FloatRegs}
	for leaf := range t.leaves() {
		if leaf.Type.Kind != Float {
			spaces[leaf.Offset/wordSize] = IntRegs
			spaces[(leaf.Offset+leaf.Type.Size-1)/wordSize] = IntRegs
		}
	}
	before := c.allocator
	var copies []Copy
	for i := range words(t.Size) {
		copies = append(copies, c.register(spaces[i], i*wordSize, t.Size-i*wordSize))
	}
	if c.ints > 6 || c.floats > 8 {
		// A value is never split, and leaves the registers to later ones.
		c.allocator = before
		return c.stack(t)
	}
	return copies
}

func (c *sysV) result(t *Type) ([]Copy, int) {
	const rdi, rdx, rax = 0, 2, 6
	if t.Size > 2*wordSize {
		c.ints++
		return nil, rdi
	}
	copies := new(sysV).argument(t)
	for i, part := range copies {
		if part.Space == IntRegs {
			copies[i].Index = [...]int{rax, rdx}[part.Index]
		}
	}
	return copies, noBuffer
}
