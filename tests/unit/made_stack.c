#include "tests/unit/made_stack.h"

#include "tests/unit/unit.h"

#define FILE_START 0x400000
#define LINKED_TEXT (MADE_BASE + TEXT - FILE_START)
/* The tables follow .text, in this order. */
#define LINKED_EXIDX (LINKED_TEXT + TEXT_SIZE)
#define EXIDX_ROOM 0x40
#define LINKED_CFI (LINKED_EXIDX + EXIDX_ROOM)

void made_process_init(struct made_process *process, enum arch arch, bool use_debug_frame)
{
	static const uint16_t machines[] = { 0, MADE_X86_64, MADE_X86, MADE_ARM64, MADE_ARM };
	static const uint8_t undefined[] = { 0, 0xcc, 0xcc, 0, 0xde };
	const struct machine *machine = machine_for(arch);

	*process = (struct made_process){
		.machine = machine,
		.elf.header = { machine->word_size == 8, false, ELF_SHARED, machines[arch] },
		.use_debug_frame = use_debug_frame,
		.unwinder = unwinder_new(),
	};
	memset(process->text, undefined[arch], sizeof process->text);
	unwind_registers_from_pc_sp(&process->registers, arch, 0, STACK);
	made_function(process, ROOT_FUNCTION, "", (char[]){ 7, (char)machine->link }, 2);
	address_space_add(&process->space,
			  (struct mapping){ FILE_START, FILE_START + 0x1000, 0, &process->file });
	address_space_add(&process->space, (struct mapping){ ANONYMOUS, ANONYMOUS + 0x1000, 0,
							     &process->anonymous });
}

void made_process_deinit(struct made_process *process)
{
	made_elf_deinit(&process->elf);
	bytes_deinit(&process->cfi);
	bytes_deinit(&process->exidx);
	bytes_deinit(&process->stack);
	address_space_deinit(&process->space);
	unwind_image_free(process->image);
	unwinder_free(process->unwinder);
}

static void end_entry(struct bytes *cfi, size_t start)
{
	uint32_t length = (uint32_t)(cfi->size - start - 4);

	memcpy(cfi->data + start, &length, sizeof length);
}

static void add_cie(struct made_process *process, const char *augmentation)
{
	const struct machine *machine = process->machine;
	bool pushes = machine->link == machine->pc, debug = process->use_debug_frame;
	struct bytes *cfi = &process->cfi;
	size_t start = cfi->size;

	bytes_u32(cfi, 0);
	bytes_u32(cfi, debug ? UINT32_MAX : 0);
	bytes_printf(cfi, "\1%s%s%c", debug ? "" : "zR", augmentation, 0);
	bytes_add(cfi, (uint8_t[]){ 1, 0x80 - machine->word_size, machine->link }, 3);
	if (!debug)
		bytes_text(cfi,
			   "\x01\x1b"); /* Addresses are 32 bits, relative to where they lie. */
	bytes_add(cfi, (uint8_t[]){ 0x0c, machine->sp, pushes ? machine->word_size : 0 }, 3);
	if (pushes)
		bytes_add(cfi, (uint8_t[]){ 0x80 | machine->link, 1 }, 2);
	end_entry(cfi, start);
}

void made_function(struct made_process *process, uint32_t offset, const char *augmentation,
		   const char *program, size_t size)
{
	struct bytes *cfi = &process->cfi;
	size_t cie = cfi->size, start;

	add_cie(process, augmentation);
	start = cfi->size;
	bytes_u32(cfi, 0);
	if (process->use_debug_frame) {
		bytes_u32(cfi, (uint32_t)cie);
		made_int(&process->elf, cfi, 0, LINKED_TEXT + offset);
		made_int(&process->elf, cfi, 0, 16);
	} else {
		bytes_u32(cfi, (uint32_t)(cfi->size - cie));
		bytes_u32(cfi, (uint32_t)(LINKED_TEXT + offset - LINKED_CFI - cfi->size));
		bytes_u32(cfi, 16);
		bytes_u8(cfi, 0);
	}
	bytes_add(cfi, program, size);
	end_entry(cfi, start);
}

void made_exidx_entry(struct made_process *process, uint32_t offset, uint32_t action)
{
	struct bytes *exidx = &process->exidx;

	bytes_u32(exidx, (LINKED_TEXT + offset - LINKED_EXIDX - exidx->size) & INT32_MAX);
	bytes_u32(exidx, action);
}

void made_code(struct made_process *process, uint32_t offset, const char *code, size_t size)
{
	memcpy(process->text + offset, code, size);
}

void made_register(struct made_process *process, unsigned number, uint64_t value)
{
	process->registers.values[number] = value;
	process->registers.known |= register_bit(number);
}

void made_word(struct made_process *process, size_t index, uint64_t value)
{
	size_t word = process->machine->word_size, end = (index + 1) * word;

	if (process->stack.size < end)
		bytes_zeros(&process->stack, end - process->stack.size);
	memcpy(process->stack.data + index * word, &value, word);
}

static void build_file(struct made_process *process)
{
	struct made_elf *elf = &process->elf;

	made_section(elf, ".text", SECTION_PROGBITS, process->text, TEXT_SIZE)->flags =
		SECTION_CODE;
	made_section(elf, ".ARM.exidx", SECTION_PROGBITS, process->exidx.data, process->exidx.size);
	made_segment(elf, SEGMENT_ARM_EXIDX);
	bytes_zeros(&elf->file, EXIDX_ROOM - process->exidx.size);
	bytes_u32(&process->cfi, 0);
	made_section(elf, process->use_debug_frame ? ".debug_frame" : ".eh_frame", SECTION_PROGBITS,
		     process->cfi.data, process->cfi.size);
	if (!process->use_debug_frame) {
		uint32_t distance = (uint32_t)(LINKED_CFI - made_next_address(elf) - 4);

		made_section(elf, ".eh_frame_hdr", SECTION_PROGBITS,
			     (uint32_t[]){ 0x1b01, distance }, 8);
		made_segment(elf, SEGMENT_EH_FRAME);
	}
	made_finish(elf);
}

static enum unwind_code find_image(void *context, const struct mapping *mapping,
				   struct unwind_image **image)
{
	struct made_process *process = context;
	struct elf_source source =
		elf_source_from_memory(process->elf.file.data, process->elf.file.size);
	AUTO_ELF_FILE struct elf_file *elf = NULL;

	process->questions++;
	if (mapping->object != &process->file)
		return UNWIND_CODE_NO_TABLES;
	if (process->answer != UNWIND_CODE_IMAGE)
		return process->answer;
	if (!process->image && (elf = elf_file_open(&source, NULL)))
		process->image = unwind_image_load(elf, &source);
	*image = process->image;
	return *image ? UNWIND_CODE_IMAGE : UNWIND_CODE_NO_TABLES;
}

void made_unwind(struct made_process *process, uint64_t pc)
{
	struct unwind_memory memory[] = { { STACK, process->stack.data, process->stack.size },
					  process->extra };

	if (!process->elf.file.size)
		build_file(process);
	process->registers.pc = pc;
	unwinder_run(process->unwinder,
		     &(struct unwind_request){ &process->registers, memory, ARRAY_SIZE(memory),
					       &process->space, find_image, process,
					       process->kernel_chain },
		     &process->result);
}

void made_expect_at(struct made_process *process, enum stack_end end, const uint64_t *addresses,
		    size_t count, const char *file, int line)
{
	const struct unwind_result *result = &process->result;

	for (int run = 0; run < 2; run++) {
		made_unwind(process, addresses[0]);
		for (size_t i = 0; i < MIN(count, result->depth); i++)
			_assert_int_equal(result->frames[i].address, addresses[i], file, line);
		_assert_string_equal(stack_end_name(result->end), stack_end_name(end), file, line);
		_assert_int_equal(result->depth, count, file, line);
	}
}
