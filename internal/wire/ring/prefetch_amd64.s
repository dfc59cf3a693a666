#include "textflag.h"

// func Prefetch(addr uintptr, size int)
TEXT ·Prefetch(SB), NOSPLIT, $0-16
	MOVQ    addr+0(FP), AX
	MOVQ    size+8(FP), CX
	MOVQ    $1472, DX       // more lines than this would wait for each other
	CMPQ    CX, DX
	CMOVQGT DX, CX

next:
	ADDQ $64, AX
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX)
	SUBQ $64, CX
	JGE  next
	RET
