/*
 * The two kinds of file in which runtimes list their code. Both grow while they are read, so a
 * parser takes the bytes from some offset on, and returns how many it is done with.
 */
#pragma once

#include "daemon/worker/jit/announcement.h"

/* Lines of "START SIZE NAME", in hexadecimal. The text is changed in place. */
uint64_t perf_map_parse(struct bytes *text, announcements *found);

/* A zeroed one is at the start of a file. */
struct jitdump {
	bool has_header;
	bool has_other_clock;
	bool is_unusable;
};

/* The result may be more than the bytes given: the code that records carry is not needed. */
uint64_t jitdump_parse(struct jitdump *dump, struct cursor bytes, announcements *found);
