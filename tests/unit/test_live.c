#include <stdio.h>

#include "client/fleet/pyroscope.h"
#include "client/fleet/series.h"
#include "client/top/heat.h"
#include "tests/unit/unit.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static uint32_t add_function(struct named_stacks *stacks, const char *name)
{
	vec_push(&stacks->functions,
		 (struct named_function){ names_intern(&stacks->names, name), "/bin/program" });
	return (uint32_t)stacks->functions.count - 1;
}

static void add_entry(struct named_stacks *stacks, uint32_t stack, const char *process,
		      uint64_t samples)
{
	vec_push(&stacks->entries,
		 (struct named_entry){ stack, names_intern(&stacks->names, process), "", samples,
				       samples });
	stacks->samples += samples;
	stacks->weight += samples;
}

/* Each has a function and a process that were never seen before. */
static void add_novelties(struct named_stacks *stacks, unsigned count)
{
	static unsigned number;
	uint32_t root = trie_add(&stacks->stacks, 0, 0, add_function(stacks, "main"));
	char name[16];

	while (count--) {
		snprintf(name, sizeof name, "n%u", number++);
		add_entry(stacks, trie_add(&stacks->stacks, root, 0, add_function(stacks, name)),
			  name, 1);
	}
}

static void heat_is_bounded_and_fades_away(void **state)
{
	AUTO(heat_deinit) struct heat heat = { 0 };

	for (int round = 0; round < 8; round++) {
		AUTO(named_stacks_deinit) struct named_stacks stacks = { 0 };

		add_novelties(&stacks, 4000);
		heat_update(&heat, 0.98, &stacks);
		assert_in_range(heat.functions.count, 1, HEAT_FUNCTIONS_MAX);
		assert_in_range(heat.calls.count, 1, HEAT_CALLS_MAX);
	}
	for (int round = 0; round < 30; round++)
		heat_update(&heat, 0.5, &(struct named_stacks){ 0 });
	assert_int_equal(heat.functions.count + heat.calls.count, 0);
}

static void recursion_counts_once(void **state)
{
	AUTO(named_stacks_deinit) struct named_stacks stacks = { 0 };
	AUTO(heat_deinit) struct heat heat = { 0 };
	uint32_t root = trie_add(&stacks.stacks, 0, 0, add_function(&stacks, "main"));
	uint32_t walk = add_function(&stacks, "walk"), node = root;
	heat_rows rows = { 0 };

	for (int depth = 0; depth < 3; depth++)
		node = trie_add(&stacks.stacks, node, 0, walk);
	add_entry(&stacks, node, "p", 2);
	add_entry(&stacks, trie_add(&stacks.stacks, root, 0, walk), "p", 2);
	add_entry(&stacks, root, "p", 4);
	heat_update(&heat, 0.5, &stacks);
	heat_list_functions(&heat, true, &rows);
	assert_string_equal(rows.items[1].function->name, "walk");
	assert_float_equal(rows.items[1].share, 50, 0.01);
	heat_list_callers(&heat, rows.items[1].function->key, &rows);
	assert_int_equal(rows.count, 2);
	assert_float_equal(rows.items[0].share, 100, 0.01);
	assert_float_equal(rows.items[1].share, 50, 0.01);
	vec_deinit(&rows);
}

static void containers_are_known_by_their_cgroups(void **state)
{
	assert_string_equal(cgroup_container_id("/docker/" ID), ID);
	assert_string_equal(cgroup_container_id("/kubepods.slice/cri-containerd-" ID ".scope"),
			    ID ".scope");
	assert_null(cgroup_container_id("/system.slice/cafe.service"));
	assert_null(cgroup_container_id("/0" ID));
}

static void series_are_bounded_over_profiles(void **state)
{
	AUTO(series_deinit) struct series series = { 202 };
	AUTO(named_stacks_deinit) struct named_stacks first = { 0 }, second = { 0 };

	add_novelties(&first, 60);
	add_novelties(&second, 60);
	assert_int_equal(series_admit(&series, &first), 0);
	add_entry(&second, 1, "busy", 10);
	assert_in_range(series_admit(&series, &second), 20, 21);
	assert_string_equal(second.entries.items[60].process, "busy");
	assert_int_equal(series_admit(&series, &first), 0);
}

static void too_many_entries_are_never_sent(void **state)
{
	AUTO(named_stacks_deinit) struct named_stacks stacks = { 0 };
	struct profile_part part = { &stacks, .count = 16001 };
	struct error err;

	add_novelties(&stacks, 16001);
	assert_int_equal(pyroscope_upload(NULL, &(struct pyroscope_options){ 0 }, &part, &err),
			 UPLOAD_TOO_LARGE);
}

UNIT_MAIN(cmocka_unit_test(heat_is_bounded_and_fades_away), cmocka_unit_test(recursion_counts_once),
	  cmocka_unit_test(containers_are_known_by_their_cgroups),
	  cmocka_unit_test(series_are_bounded_over_profiles),
	  cmocka_unit_test(too_many_entries_are_never_sent))
