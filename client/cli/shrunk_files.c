#include "client/cli/shrunk_files.h"

#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/io.h"

static uintptr_t page_size;
static volatile sig_atomic_t has_told;

static void on_bus_error(int number, siginfo_t *info, void *context)
{
	static const char message[] = "perfc: a debug file shrank while it was being read, so "
				      "source lines may be missing or wrong; run this again\n";
	void *page = (void *)((uintptr_t)info->si_addr & ~(page_size - 1));
	int saved = errno;

	if (info->si_code != BUS_ADRERR ||
	    mmap(page, page_size, PROT_READ, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0) != page) {
		signal(number, SIG_DFL);
		raise(number);
		return;
	}
	if (!has_told)
		write_full(STDERR_FILENO, message, sizeof message - 1);
	has_told = true;
	errno = saved;
}

void survive_shrunk_files(void)
{
	struct sigaction action = { .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO };

	page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
	sigaction(SIGBUS, &action, NULL);
}
