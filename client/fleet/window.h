/* Reads windows of a detached capture's history as named stacks, keeping names between them. */
#pragma once

#include "client/history/history.h"
#include "client/live/stack_tally.h"

/* Set the first two, which it borrows, and zero the rest. It must not move once opened. */
struct window_reader {
	const struct transport_options *where;
	const struct symbol_options *symbols;

	struct history *history; /* NULL unless open. */
	struct stack_tally *tally;
};

/* Connects, unless it is open. */
bool window_reader_open(struct window_reader *reader, const char *capture, struct error *err);
/* Fills a zeroed `out`. A failure closes the reader. */
bool window_reader_read(struct window_reader *reader, const struct history_window *window,
			struct named_stacks *out, struct error *err);
/* It can be opened again. */
void window_reader_close(struct window_reader *reader);

/* Lists all captures over a link of its own. Free the result with wire_free(). */
Perfd__Captures *fetch_captures(const struct transport_options *where, struct error *err);
/* The name of the device's only capture, to be freed. ENOENT for none, and EINVAL for several. */
char *find_sole_capture(const struct transport_options *where, struct error *err);

/* Waits, and fails with ECANCELED as soon as where->cancelled says so. */
bool wait_unless_cancelled(const struct transport_options *where, uint64_t ns, struct error *err);
