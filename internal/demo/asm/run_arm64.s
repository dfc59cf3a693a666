#include "go_asm.h"
#include "textflag.h"

// The generated code's stack is the inside of this frame, above the saved LR.
TEXT ·enter(SB), 0, $4112-32
	MOVD entry+0(FP), R2
	MOVD a+8(FP), R0
	MOVD b+16(FP), R1
	MOVD $(const_StackSize+16), R3
	ADD  R3, RSP
	CALL (R2)
	MOVD $(const_StackSize+16), R3
	SUB  R3, RSP
	MOVD R0, ret+24(FP)
	RET

// Cleans the data cache, then invalidates the instruction cache, in steps of
// the line sizes that CTR_EL0 gives. start is aligned to a page.
TEXT ·syncCaches(SB), NOSPLIT, $0-16
	MOVD start+0(FP), R0
	MOVD end+8(FP), R1
	MRS  CTR_EL0, R2
	MOVD $4, R3
	UBFX $16, R2, $4, R4
	LSL  R4, R3, R4
	AND  $15, R2, R5
	LSL  R5, R3, R5
	MOVD R0, R6

data:
	DC  CVAU, R6
	ADD R4, R6
	CMP R1, R6
	BLO data
	DSB $11 // ISH

instructions:
	WORD $0xd50b7520 // IC IVAU, R0
	ADD  R5, R0
	CMP  R1, R0
	BLO  instructions
	DSB  $11
	ISB  $15
	RET
