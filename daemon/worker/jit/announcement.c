#include "daemon/worker/jit/announcement.h"

struct announcement *announce(announcements *list, uint64_t start, uint64_t size, const char *name)
{
	if (size == 0 || size > JIT_FUNCTION_SIZE_MAX || start > UINT64_MAX - size ||
	    (name && !*name))
		return NULL;
	vec_push(list, (struct announcement){ .start = start,
					      .size = size,
					      .name = name ? xstrndup(name, JIT_NAME_MAX) : NULL });
	return &list->items[list->count - 1];
}

void announcements_deinit(announcements *list)
{
	VEC_FOR_EACH (item, list) {
		free(item->name);
		unwind_image_free(item->image);
	}
	vec_deinit(list);
}
