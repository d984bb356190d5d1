#include "daemon/worker/jit/history.h"

#include "common/base/clock.h"

#define PAGE_BITS 12
#define PAGE_FUNCTIONS_MAX 512
/* No sample is still unnamed so long after it was taken. */
#define KEEP_REPLACED_NS (10 * NS_PER_SECOND)
#define SLOT_COST 64

/* The functions that touch a page, in the order in which they were announced. */
typedef VEC(struct jit_function *) page;

static uint64_t function_end(const struct jit_function *function)
{
	return function->code.symbol_start + function->code.symbol_size;
}

static uint64_t first_page(const struct jit_function *function)
{
	return function->code.symbol_start >> PAGE_BITS;
}

static uint64_t last_page(const struct jit_function *function)
{
	return (function_end(function) - 1) >> PAGE_BITS;
}

static size_t function_cost(const struct jit_function *function)
{
	return sizeof *function + strlen(function->name) +
	       SLOT_COST * (size_t)(last_page(function) - first_page(function) + 1);
}

static void release_image(struct mapped_object *object)
{
	struct jit_image *image = CONTAINER_OF(object, struct jit_image, object);

	image->memory->used -= image->size;
	unwind_image_free(image->image);
	free(image);
}

struct jit_image *jit_image_new(struct jit_memory *memory, struct unwind_image *image)
{
	struct jit_image made = { { 1, release_image }, memory, image, unwind_image_memory(image) };

	memory->used += made.size;
	return xmemdup(&made, sizeof made);
}

static void release_function(struct mapped_object *object)
{
	struct jit_function *function = jit_function_of(CONTAINER_OF(object, struct code, object));

	function->memory->used -= function_cost(function);
	if (function->image)
		mapped_object_unref(&function->image->object);
	mapped_object_unref(&function->code.file->code.object);
	free(function);
}

struct jit_function *jit_function_new(struct jit_memory *memory, struct code_file *file,
				      const char *name, uint64_t start, uint64_t size,
				      uint64_t time)
{
	size_t name_size = strlen(name) + 1;
	struct jit_function *function = xcalloc(1, sizeof *function + name_size);

	memcpy(function->name, name, name_size);
	function->code = (struct code){ .object = { 1, release_function },
					.file = file,
					.symbol = function->name,
					.symbol_start = start,
					.symbol_size = size };
	mapped_object_ref(&file->code.object);
	function->memory = memory;
	function->time = time;
	function->replaced_at = UINT64_MAX;
	memory->used += function_cost(function);
	return function;
}

void jit_function_set_image(struct jit_function *function, struct jit_image *image)
{
	mapped_object_ref(&image->object);
	function->image = image;
	function->code.image = image->image;
	function->state = CODE_READ;
}

static bool overlap(const struct jit_function *a, const struct jit_function *b)
{
	return a->code.symbol_start < function_end(b) && b->code.symbol_start < function_end(a);
}

static void add_to_page(page *functions, struct jit_function *added)
{
	size_t kept = 0;

	for (size_t i = 0; i < functions->count; i++) {
		struct jit_function *old = functions->items[i];

		if (overlap(old, added) && old->time <= added->time)
			old->replaced_at = MIN(old->replaced_at, added->time);
		if ((i == 0 && functions->count == PAGE_FUNCTIONS_MAX) ||
		    (old->replaced_at < added->time &&
		     added->time - old->replaced_at > KEEP_REPLACED_NS))
			mapped_object_unref(&old->code.object);
		else
			functions->items[kept++] = old;
	}
	functions->count = kept;
	mapped_object_ref(&added->code.object);
	vec_push(functions, added);
}

void jit_history_add(struct jit_history *history, struct jit_function *function)
{
	for (uint64_t number = first_page(function); number <= last_page(function); number++) {
		page *functions = map_get(&history->pages, number);

		if (!functions) {
			functions = NEW(page);
			map_put(&history->pages, number, functions);
		}
		add_to_page(functions, function);
	}
}

/* Whether `later`, which was announced after `earlier`, holds where the two overlap. */
static bool supersedes(const struct jit_function *later, const struct jit_function *earlier,
		       uint64_t time)
{
	if (earlier->time > time)
		return later->time <= earlier->time;
	return later->time <= time && later->time >= earlier->time;
}

struct jit_function *jit_history_find(const struct jit_history *history, uint64_t address,
				      uint64_t time)
{
	const page *functions = map_get(&history->pages, address >> PAGE_BITS);
	struct jit_function *best = NULL;

	for (size_t i = 0; functions && i < functions->count; i++) {
		struct jit_function *function = functions->items[i];

		if (address - function->code.symbol_start < function->code.symbol_size &&
		    (!best || supersedes(function, best, time)))
			best = function;
	}
	return best;
}

struct mapping jit_history_extent(const struct jit_history *history, struct jit_function *function,
				  uint64_t address, uint64_t time)
{
	struct mapping extent = { function->code.symbol_start, function_end(function),
				  .object = &function->code.object };

	for (uint64_t number = first_page(function); number <= last_page(function); number++) {
		const page *functions = map_get(&history->pages, number);
		bool passed = false;

		for (size_t i = 0; functions && i < functions->count; i++) {
			const struct jit_function *other = functions->items[i];

			passed |= other == function;
			if (other == function || !(passed ? supersedes(other, function, time) :
							    !supersedes(function, other, time)))
				continue;
			if (function_end(other) <= address)
				extent.start = MAX(extent.start, function_end(other));
			else if (other->code.symbol_start > address)
				extent.end = MIN(extent.end, other->code.symbol_start);
		}
	}
	extent.file_offset = extent.start;
	return extent;
}

void jit_history_deinit(struct jit_history *history)
{
	MAP_FOR_EACH (slot, &history->pages) {
		page *functions = slot->value;

		VEC_FOR_EACH (function, functions)
			mapped_object_unref(&(*function)->code.object);
		vec_deinit(functions);
	}
	map_deinit_values(&history->pages);
}
