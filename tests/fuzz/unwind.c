/*
 * CFI, EXIDX, Go's tables and the instruction decoders, through the unwinder. The input is an ELF
 * file and then a stack, whose first words are also the registers.
 */
#include "common/base/hash.h"
#include "common/unwind/image.h"
#include "tests/fuzz/fuzz.h"

#define MAPPED_AT UINT64_C(0x400000)
#define ANONYMOUS UINT64_C(0x900000)
#define STACK UINT64_C(0x7f000000)
#define MAPPED_SIZE 0x100000
#define STARTS_FOR_EACH_TABLE 12

enum way { AS_FILE, AS_GENERATED, AS_BARE_CODE, WAYS };

struct process {
	struct unwind_image *image;
	struct mapped_object file;
	struct mapped_object anonymous;
	struct address_space space;
	struct cursor stack;
	uint64_t choice;
};

static struct unwinder *unwinder;

static enum unwind_code find_image(void *context, const struct mapping *mapping,
				   struct unwind_image **image)
{
	struct process *process = context;

	*image = process->image;
	return mapping->object == &process->file ? UNWIND_CODE_IMAGE : UNWIND_CODE_NO_TABLES;
}

static void unwind_from(struct process *process, uint64_t pc)
{
	const struct machine *machine = process->image->machine;
	struct unwind_memory memory = { STACK, process->stack.data, process->stack.size };
	struct cursor words = process->stack;
	struct unwind_registers registers;
	struct unwind_result result;

	unwind_registers_from_pc_sp(&registers, machine->arch, pc, STACK);
	for (unsigned number = 0; number < UNWIND_REGISTERS_MAX; number++)
		if (!(registers.known & register_bit(number)) &&
		    cursor_uint(&words, machine->word_size, &registers.values[number]))
			registers.known |= register_bit(number);
	/* The second time, the rules come from the caches. */
	for (int pass = 0; pass < 2; pass++) {
		unwinder_run(unwinder,
			     &(struct unwind_request){ &registers, &memory, 1, &process->space,
						       find_image, process },
			     &result);
		REQUIRE(result.depth >= 1 && result.depth <= UNWIND_DEPTH_MAX);
		REQUIRE(result.end < STACK_END_COUNT);
		for (size_t i = 1; i < result.depth; i++)
			REQUIRE(result.frames[i].mapping);
	}
}

static void unwind_within(struct process *process, const span_list *spans)
{
	const struct unwind_image *image = process->image;
	const struct elf_load *load = image->loads.items;

	for (size_t i = 0; spans->count && i < STARTS_FOR_EACH_TABLE; i++) {
		uint64_t choice = process->choice = hash_pair(process->choice, i);
		const struct span *span = &spans->items[choice % spans->count];
		uint64_t address = span->start + (choice >> 32) % MAX(span->end - span->start, 1);

		unwind_from(process,
			    MAPPED_AT + image->base + address - load->address + load->file_offset);
	}
}

static struct unwind_image *load_image(struct cursor file, enum way way)
{
	struct elf_source source = elf_source_from_memory(file.data, file.size);
	AUTO_ELF_FILE struct elf_file *elf = elf_file_open(&source, NULL);

	if (!elf)
		return NULL;
	if (way == AS_BARE_CODE)
		return unwind_image_from_code(elf_file_arch(elf), 0, file.data, file.size);
	return way == AS_FILE ? unwind_image_load(elf, &source) :
				unwind_image_load_generated(elf, &source);
}

static void run(struct cursor input, size_t way)
{
	struct process process = { .choice = hash_bytes(input.data, input.size) };
	struct unwind_image *image = load_image(fuzz_next_part(&input), (enum way)way);
	struct cursor stack = fuzz_next_part(&input);

	process.image = image;
	process.stack = stack;
	if (image && image->machine && image->loads.count) {
		address_space_add(
			&process.space,
			(struct mapping){ MAPPED_AT, MAPPED_AT + MAPPED_SIZE, 0, &process.file });
		address_space_add(&process.space,
				  (struct mapping){ ANONYMOUS, ANONYMOUS + MAPPED_SIZE, 0,
						    &process.anonymous });
		unwind_within(&process, &image->go.functions);
		unwind_within(&process, &image->cfi[CFI_EH_FRAME].functions);
		unwind_within(&process, &image->cfi[CFI_DEBUG_FRAME].functions);
		unwind_within(&process, &image->exidx.functions);
		unwind_within(&process, &image->code.pieces);
		unwind_from(&process, ANONYMOUS);
		REQUIRE(unwind_image_memory(image) < 64 * MIB);
	}
	address_space_deinit(&process.space);
	unwind_image_free(image);
}

static void prepare(void)
{
	unwinder = unwinder_new();
}

const struct fuzz_target fuzz_unwind = { "unwind", WAYS, run, prepare };
