#include "go_asm.h"

// The generated code's stack is the inside of this frame.
TEXT ·enter(SB), 0, $4112-32
	MOVQ entry+0(FP), AX
	MOVQ a+8(FP), DI
	MOVQ b+16(FP), SI
	ADDQ $const_StackSize, SP
	CALL AX
	SUBQ $const_StackSize, SP
	MOVQ AX, ret+24(FP)
	RET
