/* Prints a finished report. Look for errors with ferror(). */
#pragma once

#include <stdio.h>

#include "client/report/report.h"

/* In simpleperf's layout. */
void report_print_text(const struct report *report, FILE *file);
/* One table, with one line of titles. */
void report_print_csv(const struct report *report, FILE *file);
void report_print_json(const struct report *report, FILE *file);
