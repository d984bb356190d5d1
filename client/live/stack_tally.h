/* Adds up the samples of one event of a live profile, one stretch of time after another. */
#pragma once

#include "client/live/live_profile.h"
#include "client/live/named_stacks.h"
#include "common/base/text.h"

/* In the place of an event's name: time on and off the CPU, of a capture with --trace-offcpu. */
#define EVENT_WALL "wall"

/* Set the first two, and zero the rest. */
struct stack_tally {
	const char *event; /* NULL for the capture's first. */
	uint64_t since_ns; /* What lies before this time of the stream is left out. */

	struct named_stacks stacks;
	u32_vec function_numbers; /* By the profile's id: 1 more than the index, or 0. */
	struct trie function_keys;
	struct trie entry_keys;
};

/* It passes over the samples of other events. */
bool stack_tally_add(struct stack_tally *tally, const struct live_sample *live, struct error *err);
/* Ends the stretch, and moves it to a zeroed `out`. Do so before the profile is trimmed. */
void stack_tally_take(struct stack_tally *tally, struct named_stacks *out);
void stack_tally_deinit(struct stack_tally *tally);

/* What a tally of that name would weigh among these events. EINVAL names those that there are. */
bool events_find_unit(Perfd__Event *const *events, size_t count, const char *name,
		      enum weight_unit *unit, struct error *err);
/* Appends what can be tallied among them, wall-clock time first. The names are borrowed. */
void events_list_tallies(Perfd__Event *const *events, size_t count, string_vec *names);
