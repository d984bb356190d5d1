/* harness_example COMMAND...: profiles a command into perf.data, with the installed libperfd. */
#include <perfd.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	struct perfd_capture *capture = perfd_capture_new();
	int failed = argc < 2 || perfd_capture_set(capture, "-e", "cpu-clock") ||
		     perfd_capture_set_command(capture, (const char *const *)argv + 1) ||
		     perfd_capture_start(capture) || perfd_capture_wait(capture, -1) ||
		     perfd_capture_save(capture, "perf.data");

	if (failed)
		fprintf(stderr, "%s\n", perfd_capture_error(capture));
	perfd_capture_free(capture);
	return failed;
}
