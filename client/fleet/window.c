#include "client/fleet/window.h"

#include <errno.h>

#include "common/base/clock.h"
#include "common/wire/framing.h"

#define CANCEL_CHECK_MS 200

bool wait_unless_cancelled(const struct transport_options *where, uint64_t ns, struct error *err)
{
	uint64_t end = monotonic_ns() + ns;

	while (!where->cancelled || !where->cancelled(where->context)) {
		uint64_t now = monotonic_ns();

		if (now >= end)
			return true;
		poll(NULL, 0, (int)MIN((end - now) / NS_PER_MS + 1, CANCEL_CHECK_MS));
	}
	return error_code(err, ECANCELED, "interrupted");
}

static bool want_file(void *context, struct dso *dso, const Perfd__File *file, struct error *err)
{
	struct window_reader *reader = context;

	return history_fetch(reader->history, dso) ||
	       error_set(err, "the link to the device broke while fetching %s", dso_path(dso));
}

bool window_reader_open(struct window_reader *reader, const char *capture, struct error *err)
{
	struct tally_files files = { .want = want_file, .context = reader };

	if (reader->history)
		return true;
	reader->tally = stack_tally_new(reader->symbols, &files, err);
	if (reader->tally)
		reader->history = history_open(reader->where, capture, err);
	if (!reader->history)
		window_reader_close(reader);
	return reader->history != NULL;
}

void window_reader_close(struct window_reader *reader)
{
	history_close(TAKE(reader->history));
	stack_tally_free(TAKE(reader->tally));
}

static bool take_head(void *context, const Perfd__SegmentHead *head,
		      const Perfd__Entries *const *formats, struct error *err)
{
	return stack_tally_head(context, head, err);
}

static bool take_batch(void *context, const Perfd__Batch *batch, struct error *err)
{
	return stack_tally_batch(context, batch, err);
}

bool window_reader_read(struct window_reader *reader, const struct history_window *window,
			struct named_stacks *out, struct error *err)
{
	struct history_handler handler = { take_head, take_batch, reader->tally };
	enum history_status status;

	stack_tally_reset(reader->tally);
	stack_tally_trim(reader->tally);
	handler.symbolizer = stack_tally_symbolizer(reader->tally);
	history_begin(reader->history, window, &handler);
	while ((status = history_step(reader->history, err)) != HISTORY_DONE) {
		uint64_t pause_ns = status == HISTORY_IDLE ? HISTORY_IDLE_MS * NS_PER_MS : 0;

		if (status == HISTORY_FAILED ||
		    !wait_unless_cancelled(reader->where, pause_ns, err)) {
			window_reader_close(reader);
			return false;
		}
	}
	stack_tally_take(reader->tally, out);
	return true;
}

Perfd__Captures *fetch_captures(const struct transport_options *where, struct error *err)
{
	struct transport_options device = history_transport(where);
	AUTO(link_close_indirect) struct link *link = link_open(&device, err);

	return link ? captures_list(link, NULL, err) : NULL;
}

char *find_sole_capture(const struct transport_options *where, struct error *err)
{
	Perfd__Captures *list = fetch_captures(where, err);
	AUTO(bytes_deinit) struct bytes names = { 0 };

	if (!list)
		return NULL;

	size_t count = list->n_captures;

	for (size_t i = 0; i < count; i++)
		bytes_printf(&names, "%s%s", i ? ", " : "", list->captures[i]->name);
	wire_free(list);
	if (count == 1)
		return xstrdup(bytes_string(&names));
	if (count)
		error_format(err, EINVAL, "name one of the captures: %s", bytes_string(&names));
	else
		error_format(err, ENOENT, "the device has no capture; see 'perfc capture start'");
	return NULL;
}
