/* Turns a decoded record back into bytes. */
#pragma once

#include "client/perfdata/entry.h"
#include "client/perfdata/event.h"
#include "client/perfdata/format.h"

/*
 * Appends the record in the layout of `event`, with the notes that it needs. A type that struct
 * record does not cover is copied from entry->rest. Fails, adding nothing, if it is too large.
 */
bool encode_record(const struct perfdata_event *event, const struct perfdata_entry *entry,
		   struct bytes *out, struct error *err);

void encode_note(enum note_kind kind, struct cursor payload, struct bytes *out);
