/*
 * A failure, worded for the user. A function that can fail returns false (or NULL, or -1) and
 * fills the caller's struct error. Every setter returns false and accepts a NULL error.
 */
#pragma once

#include <stdbool.h>

#include "common/base/macros.h"

struct error {
	int code; /* An errno value where one applies, else 0. */
	char text[1024];
};

PRINTF_LIKE(3, 4) void error_format(struct error *err, int code, const char *format, ...);
PRINTF_LIKE(2, 3) void error_format_errno(struct error *err, const char *format, ...);
PRINTF_LIKE(2, 3) void error_format_prefix(struct error *err, const char *format, ...);

static inline bool error_failed(void)
{
	return false;
}

/* Macros, so that compilers and analysers see that the result is false. */
#define error_set(err, ...) (error_format(err, 0, __VA_ARGS__), error_failed())
#define error_code(err, code, ...) (error_format(err, code, __VA_ARGS__), error_failed())
/* Appends ": " and the text of errno. */
#define error_errno(err, ...) (error_format_errno(err, __VA_ARGS__), error_failed())
/* Puts context and ": " before what a callee already said. */
#define error_prefix(err, ...) (error_format_prefix(err, __VA_ARGS__), error_failed())
