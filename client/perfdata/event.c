#include "client/perfdata/event.h"

#include <inttypes.h>

_Static_assert(sizeof(struct perfdata_attr) == 128, "the file holds this struct as it is");

enum { SMALLEST_ATTR = 64, CPU_CLOCK = 0, TASK_CLOCK = 1 };

/* A big-endian compiler fills each byte of a bit field from the other end. */
static uint64_t mirror_bytes(uint64_t bits)
{
	bits = (bits & 0xf0f0f0f0f0f0f0f0u) >> 4 | (bits & 0x0f0f0f0f0f0f0f0fu) << 4;
	bits = (bits & 0xccccccccccccccccu) >> 2 | (bits & 0x3333333333333333u) << 2;
	return (bits & 0xaaaaaaaaaaaaaaaau) >> 1 | (bits & 0x5555555555555555u) << 1;
}

static void swap_attr(struct perfdata_attr *attr)
{
	uint64_t *longs[] = { &attr->config,	    &attr->period,
			      &attr->sample_type,   &attr->read_format,
			      &attr->config1,	    &attr->config2,
			      &attr->register_mask, &attr->branch_sample_type,
			      &attr->signal_data,   &attr->interrupt_register_mask };
	uint32_t *words[] = { &attr->type,	    &attr->size,
			      &attr->wakeup,	    &attr->breakpoint_type,
			      &attr->stack_size,    (uint32_t *)&attr->clockid,
			      &attr->aux_watermark, &attr->aux_sample_size };

	for (size_t i = 0; i < ARRAY_SIZE(longs); i++)
		*longs[i] = __builtin_bswap64(*longs[i]);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		*words[i] = __builtin_bswap32(*words[i]);
	attr->max_stack = __builtin_bswap16(attr->max_stack);
	attr->flags = mirror_bytes(attr->flags);
}

bool perfdata_attr_parse(struct cursor bytes, struct perfdata_attr *attr)
{
	memset(attr, 0, sizeof *attr);
	if (cursor_left(&bytes) < SMALLEST_ATTR)
		return false;
	cursor_copy(&bytes, attr, MIN(cursor_left(&bytes), sizeof *attr));
	if (bytes.swap)
		swap_attr(attr);
	return true;
}

struct record_layout perfdata_attr_layout(const struct perfdata_attr *attr)
{
	return (struct record_layout){ .sample_type = attr->sample_type,
				       .read_format = attr->read_format,
				       .branch_sample_type = attr->branch_sample_type,
				       .register_mask = attr->register_mask,
				       .sample_id_all = attr->flags & ATTR_SAMPLE_ID_ALL };
}

static char *cache_event_name(uint64_t config)
{
	static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB",
					      "iTLB",	   "branch",	"node" };
	static const char *const kinds[][2] = { { "loads", "load-misses" },
						{ "stores", "store-misses" },
						{ "prefetches", "prefetch-misses" } };
	uint64_t cache = config & 0xff, operation = config >> 8 & 0xff, miss = config >> 16 & 0xff;

	if (cache >= ARRAY_SIZE(caches) || operation >= ARRAY_SIZE(kinds) || miss > 1)
		return NULL;
	return xasprintf("%s-%s", caches[cache], kinds[operation][miss]);
}

char *perfdata_attr_name(const struct perfdata_attr *attr)
{
	static const char *const hardware[] = {
		"cpu-cycles",
		"instructions",
		"cache-references",
		"cache-misses",
		"branch-instructions",
		"branch-misses",
		"bus-cycles",
		"stalled-cycles-frontend",
		"stalled-cycles-backend",
		"ref-cycles",
	};
	static const char *const software[] = {
		"cpu-clock",	    "task-clock",   "page-faults",  "context-switches",
		"cpu-migrations",   "minor-faults", "major-faults", "alignment-faults",
		"emulation-faults", "dummy",	    "bpf-output",   "cgroup-switches",
	};
	/* On a hybrid CPU, the upper half of a hardware event's config selects the PMU. */
	uint32_t config = (uint32_t)attr->config;
	char *name = attr->type == ATTR_CACHE ? cache_event_name(config) : NULL;

	if (name)
		return name;
	if (attr->type == ATTR_HARDWARE && config < ARRAY_SIZE(hardware))
		return xstrdup(hardware[config]);
	if (attr->type == ATTR_SOFTWARE && attr->config < ARRAY_SIZE(software))
		return xstrdup(software[config]);
	if (attr->type == ATTR_RAW)
		return xasprintf("r%" PRIx64, attr->config);
	return xasprintf("type-%" PRIu32 "-config-%" PRIu64, attr->type, attr->config);
}

bool perfdata_attr_is_clock(const struct perfdata_attr *attr)
{
	return attr->type == ATTR_SOFTWARE &&
	       (attr->config == CPU_CLOCK || attr->config == TASK_CLOCK);
}
