#include "go_asm.h"

// The generated code's stack is the inside of this frame, above the saved RA.
TEXT ·enter(SB), 0, $4112-32
	MOV  entry+0(FP), X12
	MOV  a+8(FP), X10
	MOV  b+16(FP), X11
	MOV  $(const_StackSize+16), X13
	ADD  X13, X2
	JALR RA, (X12)
	MOV  $(const_StackSize+16), X13
	SUB  X13, X2
	MOV  X10, ret+24(FP)
	RET
