/* How a capture reaches the user. Either function may be NULL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct capture_listener {
	/* Something that the user should hear of. The text may be a device's: show it as text. */
	void (*notice)(void *context, const char *message);
	/* What a command that the daemon launched has written. */
	void (*output)(void *context, bool is_stderr, const void *data, size_t size);
	void *context;
};
