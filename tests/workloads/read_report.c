/* read_report FILE: prints the off-CPU samples of the thread "waiter", through libperfd_report. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

#include "client/lib/report/perfd_report.h"

/* The sizes that simpleperf's scripts assume on a 64-bit machine. */
_Static_assert(sizeof(void *) != 8 || (offsetof(struct perfd_report_sample, process_comm) == 48 &&
				       sizeof(struct perfd_report_field) == 32 &&
				       sizeof(struct perfd_report_event) == 24 &&
				       sizeof(struct perfd_report_entry) == 56 &&
				       sizeof(struct perfd_report_call_chain) == 16 &&
				       sizeof(struct perfd_report_feature) == 16),
	       "the ABI has changed");

static void print_sample(struct perfd_report *report, const struct perfd_report_sample *sample)
{
	const struct perfd_report_call_chain *callers = GetCallChainOfCurrentSample(report);

	printf("%s %s %" PRIu64 " %s", sample->thread_comm, GetEventOfCurrentSample(report)->name,
	       sample->period, GetSymbolOfCurrentSample(report)->symbol_name);
	for (uint32_t i = 0; i < callers->nr; i++)
		printf(" %s", callers->entries[i].symbol.symbol_name);
	putchar('\n');
}

int main(int argc, char **argv)
{
	const char *const filter[] = { "--include-thread-name", "waiter" };
	struct perfd_report *report = CreateReportLib();
	const struct perfd_report_sample *sample;
	bool ok = argc == 2 && SetSampleFilter(report, filter, 2) &&
		  SetRecordFile(report, argv[1]) && SetTraceOffCpuMode(report, "off-cpu");

	while (ok && (sample = GetNextSample(report)))
		print_sample(report, sample);
	DestroyReportLib(report);
	return !ok;
}
