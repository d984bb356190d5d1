#include "client/fleet/series.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#define PERIOD_NS (3600 * NS_PER_SECOND)
#define LABEL_VALUE_MAX 1024

uint64_t series_admit(struct series *series, struct named_stacks *stacks)
{
	uint64_t now = monotonic_ns(), merged = 0;

	if (!series->admitted.count || now - series->period_start_ns > PERIOD_NS) {
		map_deinit(&series->admitted);
		series->period_start_ns = now;
	}
	VEC_FOR_EACH (entry, &stacks->entries) {
		uint64_t key = hash_pair(hash_bytes(entry->process, strlen(entry->process)),
					 hash_bytes(entry->cgroup, strlen(entry->cgroup)));

		if (series->admitted.count + 1 < series->limit)
			map_put_number(&series->admitted, key, 1);
		if (map_get(&series->admitted, key))
			continue;
		entry->process = names_intern(&stacks->names, "[other]");
		entry->cgroup = names_intern(&stacks->names, "");
		merged += entry->samples;
	}
	return merged;
}

void series_deinit(struct series *series)
{
	map_deinit(&series->admitted);
}

/* The last one, for a container within a container. */
const char *cgroup_container_id(const char *cgroup)
{
	const char *id = NULL;

	for (const char *at = cgroup; *at;) {
		size_t length = strspn(at, "0123456789abcdef");

		if (length == CONTAINER_ID_LENGTH)
			id = at;
		at += MAX(length, 1);
	}
	return id;
}

char *label_value_of(const char *text)
{
	AUTO(bytes_deinit) struct bytes printable = { 0 };
	char *value;
	size_t length = 0;

	text_add_printable(&printable, text);
	value = bytes_string(&printable);
	while (value[length] && length + 4 <= LABEL_VALUE_MAX) {
		/* Pyroscope's syntax has no escaping. */
		if (strchr(",{}", value[length]))
			value[length] = '_';
		length += MAX(utf8_length(value + length), 1);
	}
	return xstrndup(value, length);
}
