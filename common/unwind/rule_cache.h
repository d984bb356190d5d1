/*
 * Finds the rule for an address of a process: first by address-space version and address, then
 * among the image's short rules, and last in its tables. Nothing here keeps an image alive.
 */
#pragma once

#include "common/unwind/short_rule.h"

#define RULE_CACHE_BITS 12
#define FULL_RULES 128

/* Two of them fill a cache line, and an address may be in either. */
struct cached_rule {
	uint64_t key;
	uint64_t space;
	struct short_rule rule;
	uint32_t mapping; /* An index: spaces with equal versions do not share their storage. */
};

struct rule_cache {
	_Alignas(64) struct cached_rule recent[1 << RULE_CACHE_BITS][2];
	struct {
		uint64_t image; /* Its serial. */
		uint64_t key;
		struct rule rule;
	} full[FULL_RULES];
};

/* The search for one stack's rules. */
struct rule_search {
	struct rule_cache *cache;
	const struct unwind_request *request;
	const struct machine *machine;
	uint64_t space;
	size_t work;
	enum stack_end failure;
	bool pending;
};

static inline struct rule_search rule_search_make(struct rule_cache *cache,
						  const struct unwind_request *request,
						  const struct machine *machine)
{
	/* During an exec, the registers can be of another architecture than the mappings. */
	return (struct rule_search){ cache, request, machine,
				     request->space->version * ARCH_COUNT + machine->arch };
}

/* No user address has the top bit. */
#define RULE_KEY_EXACT (UINT64_C(1) << 63)

/* `pc` is a return address unless `exact`. */
static inline uint64_t rule_key(uint64_t pc, bool exact)
{
	return exact ? pc | RULE_KEY_EXACT : pc & ~RULE_KEY_EXACT;
}

static inline struct cached_rule *rule_cache_set(struct rule_cache *cache, uint64_t space,
						 uint64_t key)
{
	return cache->recent[(key ^ space << 20) * 0x9e3779b97f4a7c15u >> (64 - RULE_CACHE_BITS)];
}

static inline const struct cached_rule *rule_cache_peek(struct rule_cache *cache, uint64_t space,
							uint64_t key)
{
	const struct cached_rule *set = rule_cache_set(cache, space, key);

	if (LIKELY(set[0].key == key && set[0].space == space))
		return &set[0];
	return set[1].key == key && set[1].space == space ? &set[1] : NULL;
}

/* The address that stands for a frame: within the call instruction, unless it is exact. */
static inline uint64_t rule_key_site(const struct machine *machine, uint64_t key)
{
	uint64_t pc = key & ~RULE_KEY_EXACT & machine->instruction_mask;

	return key & RULE_KEY_EXACT ? pc : pc - arch_call_site_offset(machine->arch);
}

/* These fail with search->failure set. `*mapping` is set even then, or NULL if there is none. */
bool rule_search_short(struct rule_search *search, uint64_t key, const struct mapping **mapping,
		       struct short_rule *rule);
/* The result is valid until the next search. */
const struct rule *rule_search_full(struct rule_search *search, uint64_t key,
				    const struct mapping *mapping);
