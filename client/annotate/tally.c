#include "client/annotate/tally.h"

#include "client/symbols/source_lines.h"

static struct tallied_function *function_of(struct tally *tally, const struct profile_frame *frame)
{
	struct tallied_function *function = map_get(&tally->functions_by_id, frame->function->id);

	if (!function) {
		function = NEW(struct tallied_function);
		function->function = frame->function;
		map_put(&tally->functions_by_id, frame->function->id, function);
		vec_push(&tally->functions, function);
	}
	return function;
}

static struct tallied_line *line_of(struct tallied_function *function,
				    const struct source_frame *place)
{
	struct tallied_line *line;

	VEC_FOR_EACH (known, &function->lines)
		if ((*known)->line == place->line && (*known)->file == place->file)
			return *known;
	line = NEW(struct tallied_line);
	*line = (struct tallied_line){ .file = place->file, .line = place->line };
	vec_push(&function->lines, line);
	return line;
}

static void find_lines(struct tallied_function *function, struct tallied_address *address)
{
	struct source_frame places[SOURCE_FRAMES_MAX];
	size_t count = dso_source_frames(function->function->file->dso, address->vaddr, places);

	for (size_t i = 0; i < count; i++)
		if (places[i].file && places[i].line)
			vec_push(&address->lines, line_of(function, &places[i]));
	if (count && !function->file)
		function->file = places[count - 1].file;
}

static struct tallied_address *address_of(struct tally *tally, struct tallied_function *function,
					  const struct profile_frame *frame)
{
	struct tallied_address *address = map_get(&tally->addresses_by_frame, frame->id);

	if (!address) {
		address = NEW(struct tallied_address);
		address->vaddr = frame->vaddr;
		if (tally->by_line)
			find_lines(function, address);
		map_put(&tally->addresses_by_frame, frame->id, address);
		vec_push(&function->addresses, address);
	}
	return address;
}

static void weigh(struct weights *weights, const struct tally *tally, uint64_t weight, bool is_leaf)
{
	if (is_leaf)
		weights->self += weight;
	if (weights->last_sample != tally->samples)
		weights->total += weight;
	weights->last_sample = tally->samples;
}

void tally_add(struct tally *tally, const struct annotator *annotator,
	       const struct profile_sample *sample)
{
	tally->samples++;
	tally->weight += sample->period;
	tally->samples_without_binary += !sample_function(sample, 0)->file->dso;
	for (size_t level = 0; level < sample->depth; level++) {
		const struct profile_frame *frame = sample->stack[level].frame;
		struct tallied_function *function;
		struct tallied_address *address;

		if (!annotator_wants(annotator, frame->function->file->dso))
			continue;
		function = function_of(tally, frame);
		address = address_of(tally, function, frame);
		function->self_samples += level == 0;
		weigh(&function->weights, tally, sample->period, level == 0);
		weigh(&address->weights, tally, sample->period, level == 0);
		for (size_t i = 0; i < address->lines.count; i++)
			weigh(&address->lines.items[i]->weights, tally, sample->period,
			      level == 0 && i == 0);
	}
}

static int compare_functions(const void *left, const void *right)
{
	const struct tallied_function *a = *(struct tallied_function *const *)left;
	const struct tallied_function *b = *(struct tallied_function *const *)right;

	if (a->weights.self != b->weights.self)
		return COMPARE(b->weights.self, a->weights.self);
	if (a->weights.total != b->weights.total)
		return COMPARE(b->weights.total, a->weights.total);
	return COMPARE(a->function->id, b->function->id);
}

static int compare_addresses(const void *a, const void *b)
{
	return COMPARE((*(struct tallied_address *const *)a)->vaddr,
		       (*(struct tallied_address *const *)b)->vaddr);
}

static int compare_lines(const void *left, const void *right)
{
	const struct tallied_line *a = *(struct tallied_line *const *)left;
	const struct tallied_line *b = *(struct tallied_line *const *)right;

	return a->file != b->file ? strcmp(a->file, b->file) : COMPARE(a->line, b->line);
}

void tally_sort(struct tally *tally)
{
	vec_sort(&tally->functions, compare_functions);
	VEC_FOR_EACH (function, &tally->functions) {
		vec_sort(&(*function)->addresses, compare_addresses);
		vec_sort(&(*function)->lines, compare_lines);
	}
}

static void function_free(struct tallied_function *function)
{
	VEC_FOR_EACH (address, &function->addresses) {
		vec_deinit(&(*address)->lines);
		free(*address);
	}
	VEC_FOR_EACH (line, &function->lines)
		free(*line);
	vec_deinit(&function->addresses);
	vec_deinit(&function->lines);
	free(function);
}

void tally_deinit(struct tally *tally)
{
	VEC_FOR_EACH (function, &tally->functions)
		function_free(*function);
	vec_deinit(&tally->functions);
	map_deinit(&tally->functions_by_id);
	map_deinit(&tally->addresses_by_frame);
}
