/* replay TARGET FILE...: runs inputs in every way that the target has. It needs no libFuzzer. */
#include <stdio.h>

#include "tests/fuzz/fuzz.h"

int main(int argc, char **argv)
{
	const struct fuzz_target *target = fuzz_begin(argv[1]);

	for (int i = 2; i < argc; i++) {
		AUTO(bytes_deinit) struct bytes file = { 0 };
		struct error err;

		SUCCEED(read_file(argv[i], 16 * MIB, &file, &err), err);

		/* Of the exact size, so that a sanitizer sees any read past it. */
		AUTO_FREE void *input = xmemdup(file.data, file.size);

		for (size_t way = 0; way < target->ways; way++) {
			fprintf(stderr, "replay: %s, way %zu\n", argv[i], way);
			target->run(cursor_make(input, file.size), way);
		}
	}
	return 0;
}
