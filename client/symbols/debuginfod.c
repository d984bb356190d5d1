#include "client/symbols/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#include "common/base/io.h"

#define LIBRARY "libdebuginfod.so.1"

typedef void *begin_function(void);
typedef int find_function(void *client, const unsigned char *id, int id_size, char **path);
typedef void end_function(void *client);

bool debuginfod_is_wanted(void)
{
	const char *urls = getenv("DEBUGINFOD_URLS");

	return urls && urls[strspn(urls, " ")];
}

static bool start_client(struct debuginfod *debuginfod, struct error *err)
{
	begin_function *begin;

	if (!debuginfod->library)
		debuginfod->library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
	if (!debuginfod->library)
		return error_set(err, "DEBUGINFOD_URLS is set, but " LIBRARY " is not installed");
	begin = (begin_function *)dlsym(debuginfod->library, "debuginfod_begin");
	if (begin && !debuginfod->client)
		debuginfod->client = begin();
	return debuginfod->client || error_set(err, "cannot start " LIBRARY);
}

char *debuginfod_download(struct debuginfod *debuginfod, enum debuginfod_file which,
			  const struct build_id *id, struct error *err)
{
	const char *name = which == DEBUGINFOD_EXECUTABLE ? "debuginfod_find_executable" :
							    "debuginfod_find_debuginfo";
	find_function *find;
	char *path = NULL;
	int result;

	if (!start_client(debuginfod, err))
		return NULL;
	find = (find_function *)dlsym(debuginfod->library, name);
	result = find ? find(debuginfod->client, id->bytes, id->size, &path) : -ENOSYS;
	if (result >= 0) {
		close_fd(&result);
		return path;
	}
	debuginfod->unreachable = result == -ETIME || result == -ETIMEDOUT ||
				  result == -EHOSTUNREACH || result == -ECONNREFUSED;
	error_format(err, -result, "cannot download from debuginfod: %s", strerror(-result));
	return NULL;
}

void debuginfod_deinit(struct debuginfod *debuginfod)
{
	end_function *end;

	if (!debuginfod->library)
		return;
	end = (end_function *)dlsym(debuginfod->library, "debuginfod_end");
	if (end && debuginfod->client)
		end(debuginfod->client);
	dlclose(debuginfod->library);
	*debuginfod = (struct debuginfod){ 0 };
}
