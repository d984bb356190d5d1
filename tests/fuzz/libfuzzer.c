/* fuzzer --target=NAME [libFuzzer's options]. Paths must be absolute. */
#include "common/base/text.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct fuzz_target *target;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	target = fuzz_begin(*argc > 1 ? text_after((*argv)[1], "--target=") : NULL);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_run_one_way(target, cursor_make(data, size));
	return 0;
}
