/* cmocka, and a main() that runs one case when given its name. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* cmocka does not tell the analyser that a failed assertion ends the case. */
#ifdef __clang_analyzer__
#undef assert_true
#undef assert_false
#undef assert_non_null
#define assert_true(holds) ((holds) ? (void)0 : __builtin_trap())
#define assert_false(holds) assert_true(!(holds))
#define assert_non_null(pointer) assert_true(pointer)
#endif

/* Takes the cases, each as cmocka_unit_test(name). */
#define UNIT_MAIN(...)                                             \
	int main(int argc, char **argv)                            \
	{                                                          \
		const struct CMUnitTest cases[] = { __VA_ARGS__ }; \
		if (argc > 1)                                      \
			cmocka_set_test_filter(argv[1]);           \
		return cmocka_run_group_tests(cases, NULL, NULL);  \
	}

void assert_contains_at(const char *text, const char *part, const char *file, int line);

#define assert_contains(text, part) assert_contains_at(text, part, __FILE__, __LINE__)
