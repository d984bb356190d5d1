#include "daemon/worker/jit/unnamed.h"

#include "daemon/worker/jit/runtime.h"

#define NAMES_PER_BATCH 128

struct span {
	uint64_t first;
	uint64_t last;
};

void jit_unnamed_add(struct jit_unnamed *unnamed, struct jit_memory *memory, uint64_t address,
		     uint64_t time)
{
	struct span *span = map_get(&unnamed->spans, address);

	if (span) {
		span->last = time;
	} else if (memory->unnamed_addresses < JIT_UNNAMED_MAX) {
		memory->unnamed_addresses++;
		map_put(&unnamed->spans, address,
			xmemdup(&(struct span){ time, time }, sizeof *span));
	} else {
		unnamed->dropped_frames++;
	}
}

static void take_named(struct jit_runtime *runtime, uint64_t time, struct map *functions)
{
	struct map left = { 0 };

	MAP_FOR_EACH (slot, &runtime->unnamed.spans) {
		struct span *span = slot->value;
		struct jit_function *last =
			span->last < time ?
				jit_history_find(&runtime->history, slot->key, span->last) :
				NULL;

		if (!last) {
			map_put(&left, slot->key, span);
			continue;
		}

		/* If the code changed in between, the client learns so from getting both. */
		struct jit_function *first =
			jit_history_find(&runtime->history, slot->key, span->first);

		map_put(functions, (uintptr_t)first, first);
		map_put(functions, (uintptr_t)last, last);
		runtime->memory->unnamed_addresses--;
		free(span);
	}
	map_deinit(&runtime->unnamed.spans);
	runtime->unnamed.spans = left;
}

static Perfd__LateName describe(struct jit_function *function, uint32_t pid, uint64_t generation)
{
	Perfd__LateName name = PERFD__LATE_NAME__INIT;

	name.pid = pid;
	name.generation = generation;
	name.start = function->code.symbol_start;
	name.size = function->code.symbol_size;
	name.symbol = (ProtobufCBinaryData){ strlen(function->name), (uint8_t *)function->name };
	return name;
}

void jit_unnamed_send(struct jit_runtime *runtime, uint64_t time, struct sink *sink)
{
	AUTO(map_deinit) struct map functions = { 0 };
	Perfd__LateName names[NAMES_PER_BATCH], *pointers[NAMES_PER_BATCH];
	Perfd__Batch batch = PERFD__BATCH__INIT;
	size_t done = 0;

	take_named(runtime, time, &functions);
	batch.late_names = pointers;
	MAP_FOR_EACH (slot, &functions) {
		size_t at = batch.n_late_names++;

		names[at] = describe(slot->value, runtime->pid, runtime->generation);
		pointers[at] = &names[at];
		if (++done == functions.count || batch.n_late_names == NAMES_PER_BATCH) {
			SINK_SEND(sink, 0, BATCH, batch, &batch);
			batch.n_late_names = 0;
		}
	}
}

void jit_unnamed_deinit(struct jit_unnamed *unnamed, struct jit_memory *memory)
{
	memory->unnamed_addresses -= unnamed->spans.count;
	map_deinit_values(&unnamed->spans);
	unnamed->dropped_frames = 0;
}
