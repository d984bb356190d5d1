/* Writes simpleperf's report-sample formats: its text, and report_sample.proto. */
#pragma once

#include "client/profile/profile.h"

/*
 * Converts the inputs of `options` to a report_sample.proto file with whole call chains, in which
 * every sample is kept. `notice` may be NULL.
 */
bool report_sample_convert(const struct profile_options *options, const char *output_path,
			   void (*notice)(void *context, const char *text), void *context,
			   struct error *err);
