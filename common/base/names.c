#include "common/base/names.h"

/* Returns the string's number plus one, or 0 with the key under which it would go. */
static uint32_t look_up(const struct names *names, const char *text, size_t length, uint64_t *key)
{
	uint32_t found;

	/* Strings whose hashes collide take the following keys. */
	for (*key = hash_bytes(text, length); (found = map_get_number(&names->by_hash, *key));
	     ++*key) {
		const char *stored = names_text(names, found - 1);

		if (strncmp(stored, text, length) == 0 && stored[length] == '\0')
			break;
	}
	return found;
}

uint32_t names_add_length(struct names *names, const char *text, size_t length)
{
	uint64_t key;
	uint32_t found = look_up(names, text, length, &key);

	if (!found) {
		vec_push(&names->texts, xstrndup(text, length));
		found = (uint32_t)names->texts.count;
		map_put_number(&names->by_hash, key, found);
	}
	return found - 1;
}

bool names_find(const struct names *names, const char *text, uint32_t *number)
{
	uint64_t key;
	uint32_t found = look_up(names, text, strlen(text), &key);

	if (found)
		*number = found - 1;
	return found != 0;
}

void names_deinit(struct names *names)
{
	VEC_FOR_EACH (text, &names->texts)
		free(*text);
	vec_deinit(&names->texts);
	map_deinit(&names->by_hash);
}
