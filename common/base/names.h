/*
 * Interns strings: each distinct one is stored once and numbered from 0 in order of arrival.
 * A zeroed table is empty. The stored strings never move, so equal names have equal pointers.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/map.h"
#include "common/base/vec.h"

struct names {
	VEC(char *) texts;
	struct map by_hash;
};

/* The text must hold no NUL within `length`. */
uint32_t names_add_length(struct names *names, const char *text, size_t length);
bool names_find(const struct names *names, const char *text, uint32_t *number);
void names_deinit(struct names *names);

static inline uint32_t names_add(struct names *names, const char *text)
{
	return names_add_length(names, text, strlen(text));
}

static inline const char *names_text(const struct names *names, uint32_t number)
{
	return names->texts.items[number];
}

static inline const char *names_intern(struct names *names, const char *text)
{
	return names_text(names, names_add(names, text));
}
