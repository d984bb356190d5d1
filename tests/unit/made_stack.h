/* A process made up for a test: one ELF file, one stretch of anonymous code and a stack. */
#pragma once

#include "common/unwind/machine.h"
#include "tests/unit/made_elf.h"

/* Where the file's .text, the anonymous code and the stack lie in the process. */
#define TEXT UINT64_C(0x400140)
#define TEXT_SIZE 0x400
#define ANONYMOUS UINT64_C(0x900000)
#define STACK UINT64_C(0x7f000000)
/* A function that the CFI marks as a root, and a return address within it. */
#define ROOT_FUNCTION 0x3f0
#define ROOT (TEXT + ROOT_FUNCTION + 8)

/* A string literal as a pointer and a size. */
#define BYTES(literal) literal, sizeof literal - 1

struct made_process {
	const struct machine *machine;
	struct made_elf elf;
	uint8_t text[TEXT_SIZE];
	bool use_debug_frame;
	struct bytes cfi;
	struct bytes exidx;

	struct unwind_registers registers;
	struct bytes stack;
	struct unwind_memory extra;
	struct cursor kernel_chain;

	struct mapped_object file, anonymous;
	struct address_space space;
	struct unwind_image *image;
	enum unwind_code answer; /* What find_image() says of the file. */
	unsigned questions;
	struct unwinder *unwinder;
	struct unwind_result result;
};

/* Its code is all undefined instructions, and sp is at the stack's start. */
void made_process_init(struct made_process *process, enum arch arch, bool use_debug_frame);
void made_process_deinit(struct made_process *process);

/* Describes 16 bytes at an offset into .text, starting from the state at a function's entry. */
void made_function(struct made_process *process, uint32_t offset, const char *augmentation,
		   const char *program, size_t size);
void made_exidx_entry(struct made_process *process, uint32_t offset, uint32_t action);
void made_code(struct made_process *process, uint32_t offset, const char *code, size_t size);
void made_register(struct made_process *process, unsigned number, uint64_t value);
/* Sets the stack's word with that index. */
void made_word(struct made_process *process, size_t index, uint64_t value);

/* Builds the file if that is still to do, and unwinds from `pc`. */
void made_unwind(struct made_process *process, uint64_t pc);
void made_expect_at(struct made_process *process, enum stack_end end, const uint64_t *addresses,
		    size_t count, const char *file, int line);

/* Unwinds from the first address, with cold and with warm caches, and requires these frames. */
#define assert_unwinds(process, end, ...)                               \
	made_expect_at(process, end, (const uint64_t[]){ __VA_ARGS__ }, \
		       ARRAY_SIZE(((const uint64_t[]){ __VA_ARGS__ })), __FILE__, __LINE__)
