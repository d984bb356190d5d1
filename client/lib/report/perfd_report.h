/*
 * libperfd_report: reads the samples of perf.data and report_sample.proto files.
 *
 * It has the ABI of simpleperf's libsimpleperf_report.so, so programs written for that library run
 * on this one unchanged.
 *
 *	struct perfd_report *report = CreateReportLib();
 *	const struct perfd_report_sample *sample;
 *
 *	if (SetRecordFile(report, "perf.data"))
 *		while ((sample = GetNextSample(report)))
 *			puts(GetSymbolOfCurrentSample(report)->symbol_name);
 *	DestroyReportLib(report);
 *
 * The library owns all that it returns. What belongs to a sample lasts until the next
 * GetNextSample(), and names until DestroyReportLib(). Handles are independent of one another, and
 * each serves one thread at a time. The cause of a failure goes to stderr (see SetLogSeverity())
 * and into the feature "perfd_error". Running out of memory aborts.
 */
#ifndef PERFD_REPORT_H
#define PERFD_REPORT_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct perfd_report;

struct perfd_report_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t pgoff;
};

struct perfd_report_symbol {
	const char *dso_name;
	uint64_t vaddr_in_file;
	const char *symbol_name; /* Demangled; "unknown" if there is none. */
	uint64_t symbol_addr;
	uint64_t symbol_len;
	const struct perfd_report_mapping *mapping;
};

struct perfd_report_entry {
	uint64_t ip; /* In a caller, within the call instruction. */
	struct perfd_report_symbol symbol;
};

struct perfd_report_call_chain {
	uint32_t nr;
	const struct perfd_report_entry *entries;
};

enum perfd_report_state { PERFD_REPORT_ON_CPU, PERFD_REPORT_BLOCKED, PERFD_REPORT_RUNNABLE };

/* A frame's key, modulo PERFD_REPORT_KINDS. */
enum perfd_report_kind {
	PERFD_REPORT_USER,
	PERFD_REPORT_KERNEL,
	PERFD_REPORT_JIT,
	PERFD_REPORT_INTERPRETED,
	PERFD_REPORT_ART,
	PERFD_REPORT_KINDS = 16,
};

struct perfd_report_stack {
	uint32_t depth;
	const struct perfd_report_entry *entries; /* The leaf first. */
	const uint64_t *keys; /* One for each entry. Equal keys are one place in one file. */
};

struct perfd_report_waker {
	uint32_t pid;
	uint32_t tid;
	const char *thread_comm;
	uint64_t time;
	uint32_t
		in_interrupt; /* A timer or a device did it, and only happened to hit the thread. */
	struct perfd_report_stack stack;
};

struct perfd_report_sample {
	uint64_t ip;
	uint32_t pid;
	uint32_t tid;
	const char *thread_comm;
	uint64_t time; /* Nanoseconds on the profile's clock. */
	uint32_t in_kernel;
	uint32_t cpu;
	uint64_t period; /* Off the CPU, nanoseconds. */

	/* simpleperf's struct ends here. Later versions of this one may grow. */
	const char *process_comm;
	const char *stack_end; /* Such as "complete" or "no-unwind-info". */
	uint64_t wall_time; /* Nanoseconds since the epoch; 0 if unknown. */
	uint64_t nanoseconds; /* The time that it stands for; 0 if unknown. */
	uint32_t state; /* enum perfd_report_state */
	struct perfd_report_stack stack;
	const struct perfd_report_waker *waker; /* NULL if none was recorded. */
};

struct perfd_report_field {
	const char *name;
	uint32_t offset;
	uint32_t elem_size;
	uint32_t elem_count;
	uint32_t is_signed;
	uint32_t is_dynamic; /* It holds the offset and the length of the value, 16 bits each. */
};

struct perfd_report_format {
	uint32_t size;
	uint32_t field_count;
	const struct perfd_report_field *fields;
};

struct perfd_report_event {
	const char *name;
	struct perfd_report_format tracing_data_format; /* Zeroed unless it is a tracepoint. */
};

struct perfd_report_feature {
	const char *data;
	uint32_t data_size;
};

struct perfd_report *CreateReportLib(void);
void DestroyReportLib(struct perfd_report *report);

/*
 * Setters return false, or 0, on failure, and then change nothing. Four return an int, as wide as
 * simpleperf's Python reads. They may come before or after SetRecordFile().
 */

/* verbose, debug, info (the default), warning, error, or fatal, which prints nothing. */
int SetLogSeverity(struct perfd_report *report, const char *level);
/* Opens the file at once, and cannot be repeated. Without it, perf.data is opened when needed. */
int SetRecordFile(struct perfd_report *report, const char *path);
int SetSymfs(struct perfd_report *report, const char *directory);
int SetKallsymsFile(struct perfd_report *report, const char *path);

/* Names an address without a symbol "libx.so[+1234]". */
void ShowIpForUnknownSymbol(struct perfd_report *report);
/* By default the Android runtime's own frames are hidden. */
void ShowArtFrames(struct perfd_report *report, bool show);
/* By default a method's JIT code is shown as its interpreted form. */
void MergeJavaMethods(struct perfd_report *report, bool merge);
bool AddProguardMappingFile(struct perfd_report *report, const char *path);
/* Takes out of stacks the functions whose names contain a match. Regexes are ECMAScript's. */
bool RemoveMethod(struct perfd_report *report, const char *regex);

/* Joined by commas; "" for a profile without off-CPU time; NULL if the file cannot be opened. */
const char *GetSupportedTraceOffCpuModes(struct perfd_report *report);
/* One of those. Call it after SetRecordFile(). */
bool SetTraceOffCpuMode(struct perfd_report *report, const char *mode);
/* The words of perfc's filter and symbol options, as in { "--include-pid", "12" }. */
bool SetSampleFilter(struct perfd_report *report, const char *const *words, int count);
/* Threads whose whole names match one regex become one thread, named after it. */
bool AggregateThreads(struct perfd_report *report, const char *const *regexes, int count);

/* NULL at the end, and on failure. */
const struct perfd_report_sample *GetNextSample(struct perfd_report *report);
/* These three are never NULL. The symbol is the leaf, and the chain its callers, outward. */
const struct perfd_report_event *GetEventOfCurrentSample(struct perfd_report *report);
const struct perfd_report_symbol *GetSymbolOfCurrentSample(struct perfd_report *report);
const struct perfd_report_call_chain *GetCallChainOfCurrentSample(struct perfd_report *report);
/* Laid out as the event's format says. NULL if the sample has none. */
const char *GetTracingDataOfCurrentSample(struct perfd_report *report);

/* "0x" and 40 hexadecimal digits, or "". Valid until the next call. */
const char *GetBuildIdForPath(struct perfd_report *report, const char *path);

/*
 * A feature section of perf.data, such as "cmdline", "arch" or "meta_info"; NULL if absent. Valid
 * until the next call. Three names are the library's own. A call empties the first two.
 *   "perfd_error"      why the last call that failed did so
 *   "perfd_notices"    lines that the user should see, such as that the file is cut short
 *   "perfd_functions"  after the last sample: the names of all functions, sampled or not, in the
 *                      profile's files, each with its NUL
 */
const struct perfd_report_feature *GetFeatureSection(struct perfd_report *report, const char *name);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
