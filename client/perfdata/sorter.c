#include "client/perfdata/sorter.h"

#include <inttypes.h>

/* About as many runs are open at once as the machine had CPUs. Past this many they get no buffer.
 */
#define BUFFERED_RUNS_MAX 256

/* Records with equal keys keep the file's order. */
struct rank {
	struct order_key key;
	uint32_t source;
	uint64_t start;
};

/* A run that has begun. Its rank is that of its next record. */
struct open_run {
	struct rank rank;
	struct framer framer;
	struct frame frame;
	bool has_frame; /* If not, the framer stands before that record. */
};

static struct rank rank_of(const struct run *run)
{
	return (struct rank){ { run->first_time, run->first_is_sample }, run->source, run->start };
}

static inline bool comes_before(struct rank a, struct rank b)
{
	if (order_key_less(a.key, b.key) || order_key_less(b.key, a.key))
		return order_key_less(a.key, b.key);
	return a.source != b.source ? a.source < b.source : a.start < b.start;
}

static int compare_runs(const void *a, const void *b)
{
	return comes_before(rank_of(b), rank_of(a)) - comes_before(rank_of(a), rank_of(b));
}

void sorter_init(struct sorter *sorter, struct contents *contents)
{
	vec_sort(&contents->runs, compare_runs);
	*sorter = (struct sorter){ .contents = contents };
}

static void open_run_free(struct open_run *run)
{
	framer_deinit(&run->framer);
	free(run);
}

void sorter_rewind(struct sorter *sorter)
{
	VEC_FOR_EACH (run, &sorter->heap)
		open_run_free(*run);
	sorter->heap.count = sorter->next_run = 0;
	sorter->top_is_spent = false;
}

void sorter_deinit(struct sorter *sorter)
{
	sorter_rewind(sorter);
	vec_deinit(&sorter->heap);
}

static void sift_down(struct open_run **heap, size_t count)
{
	struct open_run *run = heap[0];
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child +=
			child + 1 < count && comes_before(heap[child + 1]->rank, heap[child]->rank);
		if (!comes_before(heap[child]->rank, run->rank))
			break;
		heap[at] = heap[child];
	}
	heap[at] = run;
}

static void sift_up(struct open_run **heap, size_t at)
{
	struct open_run *run = heap[at];

	for (; at && comes_before(run->rank, heap[(at - 1) / 2]->rank); at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = run;
}

/* A run begins only when its time has come. */
static void open_due_runs(struct sorter *sorter)
{
	const struct contents *contents = sorter->contents;

	for (; sorter->next_run < contents->runs.count; sorter->next_run++) {
		const struct run *next = &contents->runs.items[sorter->next_run];
		struct region region = contents->sources.items[next->source];

		if (sorter->heap.count && comes_before(sorter->heap.items[0]->rank, rank_of(next)))
			return;

		struct open_run *run = NEW(struct open_run);

		region.start = next->start;
		region.end = next->end;
		run->rank = rank_of(next);
		run->framer.region = region;
		vec_push(&sorter->heap, run);
		sift_up(sorter->heap.items, sorter->heap.count - 1);
	}
}

/* Reads the top run's next record. Returns 1, or 0 or -1 after taking the run away. */
static int read_top(struct sorter *sorter, struct error *err)
{
	const struct contents *contents = sorter->contents;
	struct open_run *run = sorter->heap.items[0];
	size_t open = sorter->heap.count;

	run->framer.read_size = open <= 16 ? 120 * KIB : open <= BUFFERED_RUNS_MAX ? 30 * KIB : KIB;

	enum frame_result result = framer_next(&run->framer, &run->frame);

	run->has_frame = result == FRAME_READ;
	if (LIKELY(run->has_frame))
		return 1;
	if (result == FRAME_FAILED) {
		error_format_errno(err, "cannot read %s", contents->input.name);
	} else if (result != FRAME_END && !contents->lacks_features && !sorter->has_warned) {
		contents_warn(contents,
			      "is damaged or truncated at byte %" PRIu64 "; the rest is left out",
			      run->framer.region.start);
		sorter->has_warned = true;
	}
	open_run_free(run);
	sorter->heap.items[0] = sorter->heap.items[--sorter->heap.count];
	if (sorter->heap.count)
		sift_down(sorter->heap.items, sorter->heap.count);
	return result == FRAME_FAILED ? -1 : 0;
}

static bool advance_top(struct sorter *sorter, struct error *err)
{
	struct open_run *run = sorter->heap.items[0];
	uint64_t start = run->framer.region.start;
	int result = read_top(sorter, err);

	if (result <= 0 || sorter->contents->runs.count == 1)
		return result >= 0;

	struct order_key key = contents_key_of(sorter->contents, &run->frame);

	if (key.time)
		run->rank.key = key;
	if (UNLIKELY(sorter->heap.count > BUFFERED_RUNS_MAX)) {
		framer_deinit(&run->framer);
		run->framer.region.start = start;
		run->has_frame = false;
	}
	sift_down(sorter->heap.items, sorter->heap.count);
	return true;
}

int sorter_next(struct sorter *sorter, const struct frame **frame, struct error *err)
{
	bool spent = sorter->top_is_spent;
	int result = 0;

	sorter->top_is_spent = false;
	if (spent && !advance_top(sorter, err))
		return -1;
	while (result == 0) {
		open_due_runs(sorter);
		if (!sorter->heap.count)
			return 0;
		result = sorter->heap.items[0]->has_frame ? 1 : read_top(sorter, err);
	}
	if (result > 0) {
		sorter->top_is_spent = true;
		*frame = &sorter->heap.items[0]->frame;
	}
	return result;
}

struct region sorter_trailing(const struct sorter *sorter)
{
	const struct open_run *run = sorter->heap.items[0];
	struct region range = run->framer.region;

	range.end = range.start;
	range.start -= run->frame.trailing_size;
	return range;
}
