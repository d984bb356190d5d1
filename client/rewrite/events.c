#include "client/rewrite/state.h"

#include <inttypes.h>

#include "common/base/text.h"

#define RAW_STACK (SAMPLE_REGS_USER | SAMPLE_STACK_USER)
/* The fields that decide where a record's id lies. */
#define ID_PLACE (SAMPLE_IDENTIFIER | SAMPLE_ID | SAMPLE_ADDR | SAMPLE_STREAM_ID | SAMPLE_CPU)

/* The part of a format that follows its name and id. */
static const char *format_body(const struct tracepoint *tracepoint)
{
	const char *body = strstr(tracepoint->format, "format:");

	return body ? body : "";
}

/* Each kernel numbers its tracepoints in its own way. */
static uint64_t combine_tracepoint(struct tracing *tracing, const struct tracepoint *tracepoint)
{
	uint64_t id = tracepoint->id;

	VEC_FOR_EACH (each, &tracing->tracepoints)
		if (text_equal((*each)->system, tracepoint->system) &&
		    text_equal((*each)->name, tracepoint->name) &&
		    text_equal(format_body(*each), format_body(tracepoint)))
			return (*each)->id;
	while (tracing_find(tracing, id))
		id++;

	AUTO_FREE char *format = xasprintf("name: %s\nID: %" PRIu64 "\n%s", tracepoint->name, id,
					   format_body(tracepoint));

	tracing_add(tracing, tracepoint->system, format, strlen(format), NULL);
	return id;
}

static struct perfdata_attr output_attr(struct rewrite *rewrite, const struct perfdata_event *event)
{
	struct perfdata_attr attr = event->attr;

	attr.sample_type |= SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_PERIOD;
	attr.flags |= ATTR_SAMPLE_ID_ALL;
	if (event->tracepoint)
		attr.config = combine_tracepoint(&rewrite->info.tracing, event->tracepoint);
	if (rewrite->request->unwind && attr.sample_type & SAMPLE_STACK_USER) {
		attr.sample_type = (attr.sample_type & ~(uint64_t)RAW_STACK) | SAMPLE_CALLCHAIN;
		attr.flags &= ~(uint64_t)ATTR_EXCLUDE_USER_CALLCHAIN;
		attr.register_mask = attr.stack_size = 0;
	}
	return attr;
}

/* Samples carry their periods, so the rate may differ. */
static bool is_same_event(const struct perfdata_event *known, const struct perfdata_event *event,
			  const struct perfdata_attr *attr)
{
	const struct perfdata_attr *other = &known->attr;

	return text_equal(known->name, event->name) && known->role == event->role &&
	       other->type == attr->type && other->config == attr->config &&
	       other->sample_type == attr->sample_type && other->read_format == attr->read_format &&
	       other->branch_sample_type == attr->branch_sample_type &&
	       other->register_mask == attr->register_mask &&
	       other->interrupt_register_mask == attr->interrupt_register_mask;
}

static bool is_taken(const struct lane *lane, uint32_t number)
{
	VEC_FOR_EACH (each, &lane->new_events)
		if (*each == number)
			return true;
	return false;
}

static uint32_t combine_event(struct rewrite *rewrite, const struct lane *lane,
			      const struct perfdata_event *event)
{
	struct perfdata_info *info = &rewrite->info;
	struct perfdata_attr attr = output_attr(rewrite, event);

	for (uint32_t number = 0; number < info->events.count; number++)
		if (is_same_event(info->events.items[number], event, &attr) &&
		    !is_taken(lane, number))
			return number;
	perfdata_add_event(info, event->name, &attr)->role = event->role;
	return (uint32_t)info->events.count - 1;
}

/* Running totals are kept by id, so two inputs never share one. */
static void add_id(struct perfdata_info *info, struct lane *lane, uint32_t event, uint64_t id,
		   uint64_t *spare)
{
	uint64_t given = id;

	while (!given || map_get(&info->event_by_id, given))
		given = ++*spare;
	perfdata_add_id(info, event, given);
	free(map_put(&lane->new_ids, id, xmemdup(&given, sizeof given)));
}

uint64_t lane_id(const struct lane *lane, uint64_t id)
{
	const uint64_t *given = id ? map_get(&lane->new_ids, id) : NULL;

	return given ? *given : 0;
}

/* A reader must find a record's id before it knows the record's layout. */
static void make_ids_findable(struct perfdata_info *info)
{
	uint64_t first = info->events.items[0]->attr.sample_type & ID_PLACE;
	bool alike = first & (SAMPLE_ID | SAMPLE_IDENTIFIER);

	VEC_FOR_EACH (event, &info->events)
		alike &= ((*event)->attr.sample_type & ID_PLACE) == first;
	if (alike || info->events.count == 1)
		return;
	VEC_FOR_EACH (event, &info->events) {
		(*event)->attr.sample_type |= SAMPLE_IDENTIFIER;
		(*event)->layout = perfdata_attr_layout(&(*event)->attr);
	}
}

static bool has_raw_stacks(const struct lane *lane)
{
	VEC_FOR_EACH (event, &lane->info->events)
		if ((*event)->attr.sample_type & SAMPLE_STACK_USER)
			return true;
	return false;
}

static bool check_lane(const struct rewrite *rewrite, const struct lane *lane, struct error *err)
{
	const struct lane *first = rewrite->lanes.items;
	const char *arch = lane->info->arch, *first_arch = first->info->arch;

	if (lane->info->trace_offcpu != first->info->trace_offcpu)
		return error_set(err,
				 "%s and %s cannot be merged: only one of them was recorded with "
				 "--trace-offcpu",
				 first->name, lane->name);
	if (rewrite->request->unwind && !has_raw_stacks(lane))
		return error_set(err, "%s has no raw stacks to unwind: record with --no-unwind",
				 lane->name);
	if (!rewrite->request->unwind && has_raw_stacks(lane) && arch && first_arch &&
	    arch_from_name(arch) != arch_from_name(first_arch))
		return error_set(err,
				 "%s has raw stacks of another architecture than %s's: run "
				 "'perfc unwind' on it first",
				 lane->name, first->name);
	return true;
}

bool rewrite_combine_events(struct rewrite *rewrite, struct error *err)
{
	struct perfdata_info *info = &rewrite->info;
	uint64_t spare = 0;

	VEC_FOR_EACH (lane, &rewrite->lanes) {
		if (!check_lane(rewrite, lane, err))
			return false;
		VEC_FOR_EACH (event, &lane->info->events) {
			uint32_t number = combine_event(rewrite, lane, *event);

			vec_push(&lane->new_events, number);
			VEC_FOR_EACH (id, &(*event)->ids)
				add_id(info, lane, number, *id, &spare);
			if (!info->events.items[number]->ids.count)
				add_id(info, lane, number, 0, &spare);
		}
		if (info->events.count > PERFDATA_EVENTS_MAX)
			return error_set(err, "the inputs have more than %d events",
					 PERFDATA_EVENTS_MAX);
	}
	make_ids_findable(info);
	return true;
}
