/* Runs perfc's commands in this process, where the fuzzer sees what they do. */
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/wire/address.h"
#include "tests/fuzz/fuzz.h"

#define SOCKET "daemon.sock"

int perfc_main(int argc, char **argv);
int __wrap_interrupts_catch(void);
int __real_open_regular_file(const char *path, struct error *err);
int __wrap_open_regular_file(const char *path, struct error *err);

/* This machine's own kernel symbols would take a hundred times as long as all the rest. */
int __wrap_open_regular_file(const char *path, struct error *err)
{
	return __real_open_regular_file(text_after(path, "/proc/") ? "absent" : path, err);
}

/* The signals stay the fuzzer's. */
int __wrap_interrupts_catch(void)
{
	return -1;
}

int fuzz_perfc(const char *words)
{
	AUTO_FREE char *line = xasprintf("perfc %s", words);
	char *argv[64], *rest = line;
	int argc = 0;

	while ((argv[argc] = text_next_word(&rest, " ")))
		REQUIRE(++argc < (int)ARRAY_SIZE(argv));
	return perfc_main(argc, argv);
}

struct server {
	fuzz_daemon *serve;
	void *context;
	int listener;
};

static void *accept_all(void *context)
{
	const struct server *server = context;

	for (int socket; (socket = accept(server->listener, NULL, NULL)) >= 0;)
		server->serve(socket, server->context);
	return NULL;
}

int fuzz_perfc_against(fuzz_daemon *serve, void *context, const char *words)
{
	AUTO_FREE char *line = xasprintf("--device unix:" SOCKET " %s", words);
	AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { AF_UNIX, SOCKET };
	struct server server = { serve, context, listener };
	pthread_t thread;

	REQUIRE(bind(listener, (struct sockaddr *)&address, sizeof address) == 0);
	REQUIRE(listen(listener, 1) == 0 &&
		pthread_create(&thread, NULL, accept_all, &server) == 0);

	int code = fuzz_perfc(line);

	shutdown(listener, SHUT_RDWR);
	pthread_join(thread, NULL);
	unlink(SOCKET);
	return code;
}
