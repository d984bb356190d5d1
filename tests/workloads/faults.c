/* faults: says "ready"; for each line "WORD COUNT" of its input, touches that many new pages. */
#include "tests/workloads/workload.h"

#include <sys/mman.h>

static void touch_new_pages(long count)
{
	size_t size = (size_t)getpagesize();
	char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(page != MAP_FAILED);
	while (count--) {
		*(volatile char *)page = 1;
		CHECK(madvise(page, size, MADV_DONTNEED) == 0);
	}
}

int main(void)
{
	char word[16], count[16];

	/* A page that the kernel touches first would count as a fault, and give no sample. */
	CHECK(mlockall(MCL_CURRENT) == 0);
	CHECK(setvbuf(stdin, NULL, _IONBF, 0) == 0);
	for (say_ready(); scanf("%15s %15s", word, count) == 2; say_ready())
		touch_new_pages(atol(count));
	return 0;
}
