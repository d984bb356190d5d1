#include "client/export/gap_filter.h"

#define QUEUE_BYTES (4 * MIB)

enum fate { UNDECIDED, KEPT, DROPPED };

struct run {
	enum fate fate;
	uint32_t length;
	uint32_t references; /* From the queue, and from `threads`. */
};

struct queued_item {
	size_t offset;
	size_t size;
	struct run *run; /* NULL if it is kept in any case. */
};

static void run_unref(struct run *run)
{
	if (run && !--run->references)
		free(run);
}

void gap_filter_deinit(struct gap_filter *filter)
{
	for (size_t i = filter->queue_head; i < filter->queue.count; i++)
		run_unref(filter->queue.items[i].run);
	MAP_FOR_EACH (slot, &filter->threads)
		run_unref(slot->value);
	map_deinit(&filter->threads);
	vec_deinit(&filter->queue);
	bytes_deinit(&filter->queued_bytes);
}

static enum fate fate_of(const struct queued_item *item)
{
	return item->run ? item->run->fate : KEPT;
}

static void release(struct gap_filter *filter, const struct queued_item *item)
{
	if (fate_of(item) == KEPT)
		bytes_add(filter->out, filter->queued_bytes.data + item->offset, item->size);
	run_unref(item->run);
}

static void release_in_order(struct gap_filter *filter)
{
	while (filter->queue_head < filter->queue.count &&
	       fate_of(&filter->queue.items[filter->queue_head]) != UNDECIDED)
		release(filter, &filter->queue.items[filter->queue_head++]);
	if (filter->queue_head == filter->queue.count)
		filter->queue_head = filter->queue.count = filter->queued_bytes.size = 0;
}

static void release_all_decided(struct gap_filter *filter)
{
	uint8_t *data = filter->queued_bytes.data;
	size_t count = 0, size = 0;

	for (size_t i = filter->queue_head; i < filter->queue.count; i++) {
		struct queued_item item = filter->queue.items[i];

		if (fate_of(&item) != UNDECIDED) {
			release(filter, &item);
			continue;
		}
		memmove(data + size, data + item.offset, item.size);
		item.offset = size;
		size += item.size;
		filter->queue.items[count++] = item;
	}
	filter->queue_head = 0;
	filter->queue.count = count;
	filter->queued_bytes.size = size;
	filter->queue_limit = size;
}

static void add(struct gap_filter *filter, struct run *run, const struct bytes *encoded)
{
	release_in_order(filter);
	if (!filter->queue.count && (!run || run->fate == KEPT)) {
		bytes_add(filter->out, encoded->data, encoded->size);
		return;
	}
	if (run)
		run->references++;
	vec_push(&filter->queue,
		 (struct queued_item){ filter->queued_bytes.size, encoded->size, run });
	bytes_add(&filter->queued_bytes, encoded->data, encoded->size);
	if (filter->queued_bytes.size > filter->queue_limit + QUEUE_BYTES)
		release_all_decided(filter);
}

static void end_run(struct run *run)
{
	if (run && run->fate == UNDECIDED)
		run->fate = DROPPED;
	run_unref(run);
}

void gap_filter_add_sample(struct gap_filter *filter, uint32_t tid, bool whole,
			   const struct bytes *encoded)
{
	struct run *run = map_get(&filter->threads, tid);

	if (whole || !filter->max_gap) {
		if (run)
			end_run(map_remove(&filter->threads, tid));
		filter->samples_kept++;
		add(filter, NULL, encoded);
		return;
	}
	if (!run) {
		run = NEW(struct run);
		run->references = 1;
		map_put(&filter->threads, tid, run);
	}
	if (run->fate == KEPT) {
		filter->samples_kept++;
	} else if (++run->length > filter->max_gap) {
		run->fate = KEPT;
		filter->samples_kept += run->length;
	}
	add(filter, run, encoded);
}

void gap_filter_add_other(struct gap_filter *filter, const struct bytes *encoded)
{
	add(filter, NULL, encoded);
}

void gap_filter_finish(struct gap_filter *filter)
{
	MAP_FOR_EACH (slot, &filter->threads)
		end_run(slot->value);
	map_deinit(&filter->threads);
	release_in_order(filter);
}
