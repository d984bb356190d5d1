#include "client/record/tally.h"

#include "client/events/builtin.h"
#include "common/base/clock.h"
#include "common/wire/framing.h"

#define KEYS_MAX (1u << 22)

static const Perfd__Event *event_of(const struct tally *tally, const struct tally_row *row)
{
	return tally->events->events.items[row->event];
}

static void clear_rows(struct tally *tally)
{
	VEC_FOR_EACH (row, &tally->rows)
		free(row->thread_name);
	tally->rows.count = 0;
	VEC_FOR_EACH (total, &tally->totals)
		total->value = 0;
}

static uint64_t place_of(const struct tally_row *row)
{
	return (uint64_t)row->tid << 32 | row->cpu;
}

static struct tally_total *total_of(struct tally *tally, const struct tally_row *row)
{
	uint32_t key = trie_add(&tally->keys, 0, row->event, place_of(row));

	vec_resize(&tally->totals, trie_count(&tally->keys));
	return &tally->totals.items[key - 1];
}

static uint64_t advance(uint64_t *total, uint64_t now, bool by_interval)
{
	uint64_t before = by_interval && *total <= now ? *total : 0;

	*total = now;
	return now - before;
}

static void add_row(struct tally *tally, const Perfd__Counts__Count *count)
{
	struct tally_row row = { count->event, count->pid, count->tid, count->cpu,
				 wire_text_of(count->thread_name) };
	struct tally_total *total = total_of(tally, &row);

	row.raw = advance(&total->raw, count->value, tally->by_interval);
	row.enabled_ns = advance(&total->enabled_ns, count->enabled_ns, tally->by_interval);
	row.running_ns = advance(&total->running_ns, count->running_ns, tally->by_interval);
	vec_push(&tally->rows, row);
}

/* Only hardware runs out of counters, but a group goes off as one. */
static bool may_be_multiplexed(const event_vec *events, size_t index)
{
	while (index && events->items[index]->joins_group)
		index--;
	do {
		uint32_t type = events->items[index]->type;

		if (type != ATTR_SOFTWARE && type != ATTR_TRACEPOINT)
			return true;
	} while (++index < events->count && events->items[index]->joins_group);
	return false;
}

static double share_of(uint64_t running_ns, uint64_t enabled_ns)
{
	return running_ns < enabled_ns ? (double)running_ns / (double)enabled_ns : 1;
}

/*
 * A thread's event for one CPU is enabled wherever the thread runs, so time on another CPU looks
 * like multiplexing. The rows of all CPUs together tell the two apart; those of some cannot.
 */
static void scale_thread(struct tally *tally, struct tally_row *rows, size_t count)
{
	bool scales = may_be_multiplexed(&tally->events->events, rows->event) &&
		      !(tally->follows_threads && event_of(tally, rows)->n_cpus);
	uint64_t enabled_ns = 0, running_ns = 0, sum = 0;

	for (size_t i = 0; i < count; i++) {
		enabled_ns = MAX(enabled_ns, rows[i].enabled_ns);
		running_ns += rows[i].running_ns;
	}
	for (struct tally_row *row = rows; row < rows + count; row++) {
		double share = tally->follows_threads ? share_of(running_ns, enabled_ns) :
							share_of(row->running_ns, row->enabled_ns);

		row->counted_share = scales ? share : 1;
		row->value = row->raw;
		if (row->counted_share > 0 && row->counted_share < 1)
			row->value = (uint64_t)MIN((double)row->raw / share + 0.5, 0x1p63);
		sum += total_of(tally, row)->value = row->value;
	}
	for (size_t i = 0; i < count; i++)
		rows[i].thread_value = sum;
}

static void scale(struct tally *tally)
{
	static const struct tally_order by_thread = { { BY_TID }, 1 };
	struct tally_row *rows = tally->rows.items;

	tally_sort(tally, &by_thread);
	for (size_t first = 0, after = 0; first < tally->rows.count; first = after) {
		while (after < tally->rows.count && rows[after].event == rows[first].event &&
		       rows[after].tid == rows[first].tid)
			after++;
		scale_thread(tally, rows + first, after - first);
	}
}

bool tally_update(struct tally *tally, const Perfd__Counts *counts, struct error *err)
{
	clear_rows(tally);
	for (size_t i = 0; i < counts->n_counts; i++) {
		if (counts->counts[i]->event >= tally->events->events.count)
			return error_set(
				err, "the device sent a count of an event that was not asked for");
		if (trie_count(&tally->keys) == KEYS_MAX)
			return error_set(err, "the device sent more than %u different counts",
					 KEYS_MAX);
		add_row(tally, counts->counts[i]);
	}
	tally->span_ns = advance(&tally->elapsed_ns, counts->elapsed_ns, tally->by_interval);
	scale(tally);
	return true;
}

static int compare_by(enum tally_key key, const struct tally_row *a, const struct tally_row *b)
{
	switch (key) {
	case BY_COUNT:
		return COMPARE(b->value, a->value);
	case BY_THREAD_COUNT:
		return COMPARE(b->thread_value, a->thread_value);
	case BY_CPU:
		return COMPARE(a->cpu, b->cpu);
	case BY_PID:
		return COMPARE(a->pid, b->pid);
	case BY_TID:
		return COMPARE(a->tid, b->tid);
	default:
		return strcmp(a->thread_name, b->thread_name);
	}
}

static int compare_rows(const void *first, const void *second)
{
	const struct tally_row *a = first, *b = second;
	int order = COMPARE(a->event, b->event);

	for (size_t i = 0; !order && i < a->order->count; i++)
		order = compare_by(a->order->keys[i], a, b);
	return order ? order : COMPARE(place_of(a), place_of(b));
}

void tally_sort(struct tally *tally, const struct tally_order *order)
{
	VEC_FOR_EACH (row, &tally->rows)
		row->order = order;
	vec_sort(&tally->rows, compare_rows);
}

void tally_deinit(struct tally *tally)
{
	clear_rows(tally);
	vec_deinit(&tally->rows);
	vec_deinit(&tally->totals);
	trie_deinit(&tally->keys);
}

/* The value of another event with the same modifiers, for the same thread and CPU; else 0. */
static double value_beside(const struct tally *tally, const struct tally_row *row, const char *base)
{
	const char *own = event_of(tally, row)->name;
	AUTO_FREE char *name = xasprintf("%s%s", base, own + event_name_base_length(own));

	for (uint32_t i = 0; i < tally->events->events.count; i++) {
		uint32_t key = text_equal(tally->events->events.items[i]->name, name) ?
				       trie_find(&tally->keys, 0, i, place_of(row)) :
				       0;

		if (key)
			return (double)tally->totals.items[key - 1].value;
	}
	return 0;
}

/* The event that counts the accesses of which `name` counts the misses, or NULL. */
static char *accesses_of(const char *name)
{
	if (text_equal(name, "cache-misses"))
		return xstrdup("cache-references");
	if (text_equal(name, "branch-misses"))
		return xstrdup("branch-instructions");
	if (!text_ends_with(name, "-misses"))
		return NULL;
	return xasprintf("%.*s%s", (int)(strlen(name) - strlen("-misses")), name,
			 text_ends_with(name, "prefetch-misses") ? "es" : "s");
}

static struct tally_rate per_second(double rate)
{
	static const char *const units[] = { "/sec", "K/sec", "M/sec", "G/sec" };
	size_t unit = 0;

	for (; rate >= 1000 && unit + 1 < ARRAY_SIZE(units); unit++)
		rate /= 1000;
	return (struct tally_rate){ rate, units[unit] };
}

struct tally_rate tally_rate(const struct tally *tally, const struct tally_row *row)
{
	const char *full_name = event_of(tally, row)->name;
	AUTO_FREE char *name = xstrndup(full_name, event_name_base_length(full_name));
	AUTO_FREE char *accesses = accesses_of(name);
	double value = (double)row->value, other;

	if (!row->running_ns || !tally->span_ns)
		return (struct tally_rate){ 0 };
	if (event_name_is_clock(name))
		return (struct tally_rate){ value / (double)tally->span_ns, "cpus used" };

	double per_ns = (double)row->raw / (double)row->running_ns;

	if (text_equal(name, "cpu-cycles"))
		return (struct tally_rate){ per_ns, "GHz" };
	if (text_equal(name, "instructions") && row->value &&
	    (other = value_beside(tally, row, "cpu-cycles")) > 0)
		return (struct tally_rate){ other / value, "cycles per instruction" };
	if (accesses && (other = value_beside(tally, row, accesses)) > 0)
		return (struct tally_rate){ 100 * value / other, "miss rate", true };
	return per_second(per_ns * (double)NS_PER_SECOND);
}
