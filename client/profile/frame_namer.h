/* Gives addresses their frames. A profile revisits few addresses, so most come from a cache. */
#pragma once

#include "client/profile/call_chain.h"
#include "client/profile/tables.h"

struct frame_namer;

/* Borrows the tables. */
struct frame_namer *frame_namer_new(struct profile_tables *tables);
void frame_namer_free(struct frame_namer *namer);

/* Fills an entry for each link. The spaces are a machine's. */
void frame_namer_name(struct frame_namer *namer, const struct address_space *user,
		      const struct address_space *kernel, const struct chain_link *links,
		      size_t count, struct stack_entry *entries);
