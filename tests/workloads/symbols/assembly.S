/* What compilers do not write: symbols without sizes, labels, nesting, and AVX-512. */
	.text
	.globl unsized
unsized:
	.cfi_startproc
	.fill 15, 1, 0x90
	ret
	.cfi_endproc

	/* As if its name had been stripped. */
	.cfi_startproc
	.fill 15, 1, 0x90
	ret
	.cfi_endproc

	.type enclosing, @function
enclosing:
	.fill 4, 1, 0x90
inner_label:
	.fill 4, 1, 0x90
	.type nested, @function
nested:
	.fill 4, 1, 0x90
	.size nested, . - nested
	.fill 4, 1, 0x90
	.size enclosing, . - enclosing
	.fill 16, 1, 0xcc

	.type vectors, @function
vectors:
	vpcmpeqb 32(%rdi), %ymm16, %k0
	vpcmpub $4, 0x1234(%rdi, %rdx), %ymm17, %k1
	vptestnmb %ymm17, %ymm17, %k0
	vpternlogd $0xde, (%rsi), %ymm17, %ymm18
	kmovd %k0, %eax
	kortestd %k0, %k1
	rdpkru
	ret
	.size vectors, . - vectors

	.section .note.GNU-stack, "", @progbits
