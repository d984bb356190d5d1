/*
 * A recording: one capture, from connecting to a finished file with its names embedded.
 *
 *	recording_connect(), recording_start();
 *	while (recording_pump()) poll what recording_poll() names;
 *	recording_finish(), recording_summary(), recording_free().
 *
 * One thread uses it at a time. It must be pumped from start to finish: the daemon drops the
 * samples of a client that does not read, and gives up a remote link that stays silent.
 */
#pragma once

#include "client/events/event_options.h"
#include "client/link/link.h"
#include "client/record/listener.h"
#include "client/record/sampling.h"
#include "client/record/target.h"
#include "common/base/bytes.h"
#include "common/unwind/stack_end.h"

enum recording_format { FORMAT_PERF_DATA, FORMAT_REPORT_SAMPLE };

/*
 * Zeroed, it has the defaults but no target. Set fields directly, or by their flags with
 * options_parse() or options_set() over recording_option_groups. It borrows its strings.
 */
struct recording_options {
	struct target_options target;
	struct event_options events;
	struct sampling_options sampling;
	bool start_paused;

	const char *path; /* NULL for perf.data. */
	enum recording_format format;
	uint64_t size_limit;
	string_vec meta_info; /* KEY=VALUE */
	bool no_symbols;
	bool no_kernel_symbols;
	char *const *command_line; /* To note in the file: NULL, or NULL-terminated. */
};

extern const struct option_group recording_option_groups[];

/* Finds what is wrong without asking a device. `device` is NULL for this machine. */
bool recording_options_check(const struct recording_options *options, const char *device,
			     struct error *err);

/* A file in which some frames were left without a name. */
struct unnamed_file {
	char *path;
	uint64_t samples; /* That have such a frame. */
	char *reason;
};

/* The counts grow during the recording. */
struct recording_summary {
	uint64_t samples;
	uint64_t lost; /* The sum of the four kinds of lost sample in `losses`. */
	Perfd__Losses losses;
	uint64_t complete_stacks;
	uint64_t stack_ends[STACK_END_COUNT];
	uint64_t wire_bytes; /* All that arrived, but for fetched files. */
	uint64_t fetched_bytes; /* What files and kernel symbols took on the wire. */
	uint64_t file_bytes;
	uint64_t duration_ns;

	/* The rest is set by recording_finish(). */
	bool command_exited;
	int command_exit_code; /* 128 plus the signal, if one killed it. */
	VEC(struct unnamed_file) unnamed; /* The most samples first. */
};

enum recording_outcome {
	RECORDING_DONE,
	RECORDING_CUT_SHORT, /* By a fault. The file is valid, and has what had arrived. */
	RECORDING_FAILED,
};

struct recording;

/*
 * Checks the options, connects and resolves the events. `options` must outlive the recording;
 * `listener` is copied, and may be NULL.
 */
struct recording *recording_connect(const struct transport_options *where,
				    const struct recording_options *options,
				    const struct capture_listener *listener, struct error *err);
/* Returns once sampling is live (or paused) on the device. A failure leaves the path untouched. */
bool recording_start(struct recording *recording, struct error *err);

/* As link_poll(). */
int recording_poll(const struct recording *recording, struct pollfd fds[LINK_POLL_FDS]);
/*
 * Handles what has arrived, without waiting. Returns false once there is no more to wait for: the
 * capture is over and its files are fetched, or there was a fault.
 */
bool recording_pump(struct recording *recording);

/* These return once the change holds on the device. */
bool recording_pause(struct recording *recording, struct error *err);
bool recording_resume(struct recording *recording, struct error *err);

/* Asks the device to stop, and returns at once. */
void recording_stop(struct recording *recording);
/* Stops waiting for the device, so that recording_finish() makes do with what has arrived. */
void recording_abandon(struct recording *recording);
/* Stops if need be, waits for the rest, and completes the file. Sets `err` unless it is DONE. */
enum recording_outcome recording_finish(struct recording *recording, struct error *err);

/* Both are valid until recording_free(). */
const struct recording_summary *recording_summary(const struct recording *recording);
const Perfd__Device *recording_device(const struct recording *recording);
/* Appends the summary as the JSON object that --summary writes. */
void recording_summary_to_json(const struct recording_summary *summary, struct bytes *out);

/* Ends a command that it started and that still runs. An unfinished file is left as it is. */
void recording_free(struct recording *recording);
