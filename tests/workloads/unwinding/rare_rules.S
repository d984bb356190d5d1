/* Unwind rules that compilers seldom write, for the fuzzer to start from. It is never run. */
	.text
	.globl	rare
	.type	rare, %function
#ifdef __arm__
	.fpu	vfpv3
rare:
	.fnstart
	.save	{r0-r7, r11, lr}
	.vsave	{d8-d9}
	.vsave	{d16}
	.pad	#2000
	.setfp	r11, sp, #8
	.fill	16, 4, 0xe7f000f0
	.fnend
#else
rare:
	.cfi_startproc
	/* The CFA: sp, a branch that is taken, a skip, and then arithmetic on what sp points at. */
	.cfi_escape 0x0f, 24, 0x77, 0, 0x31, 0x28, 1, 0, 0x96, 0x2f, 0, 0, 0x12, 0x06, 0x33, 0x1b
	.cfi_escape 0x37, 0x1d, 0x32, 0x24, 0x11, 0x7f, 0x1e, 0x13, 0x23, 8
	.fill	16, 1, 0xcc
	.cfi_remember_state
	.cfi_escape 0x10, 3, 2, 0x77, 8, 0x16, 6, 2, 0x76, 0
	.cfi_register 12, 13
	.cfi_val_offset 14, -16
	.fill	16, 1, 0xcc
	.cfi_restore_state
	.fill	16, 1, 0xcc
	.cfi_endproc
#endif
	.size	rare, . - rare
	.section .note.GNU-stack, "", %progbits
