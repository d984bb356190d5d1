/* zip_loader ZIP SECONDS OFFSET OFFSET: maps two libraries straight from a zip, as Android does. */
#include "tests/workloads/workload.h"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>

typedef void entry_function(void);

static entry_function *load(int fd, off_t offset)
{
	char *base = mmap(NULL, 1 << 16, PROT_READ, MAP_PRIVATE, fd, offset);

	CHECK(base != MAP_FAILED);

	const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)base;
	const ElfW(Phdr) *segments = (const ElfW(Phdr) *)(base + header->e_phoff);

	for (const ElfW(Phdr) *each = segments; each < segments + header->e_phnum; each++) {
		if (each->p_type == PT_LOAD && (each->p_flags & PF_X))
			CHECK(mprotect(base + each->p_offset, each->p_memsz,
				       PROT_READ | PROT_EXEC) == 0);
	}
	return (entry_function *)(base + header->e_entry);
}

int main(int argc, char **argv)
{
	CHECK(argc == 5);

	int fd = open(argv[1], O_RDONLY);
	entry_function *first = load(fd, atol(argv[3])), *second = load(fd, atol(argv[4]));

	say_ready();
	REPEAT_FOR (atof(argv[2])) {
		first();
		second();
	}
	return 0;
}
