#include "client/link/transport_adb.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "client/link/transport_child.h"
#include "client/link/transport_socket.h"
#include "common/base/clock.h"
#include "common/base/io.h"
#include "common/base/options.h"
#include "common/base/text.h"

#define COMMAND_TIMEOUT_NS (60 * NS_PER_SECOND)

static bool read_output(struct child *child, int fd, const struct transport_options *options,
			struct bytes *output, struct error *err)
{
	uint64_t deadline = monotonic_ns() + COMMAND_TIMEOUT_NS;
	char buffer[4 * KIB];

	while (output->size < MIB) {
		if (!child_wait_stream(child, fd, POLLIN, deadline, options, err))
			return false;

		ssize_t size = read(fd, buffer, sizeof buffer);

		if (size > 0)
			bytes_add(output, buffer, (size_t)size);
		else if (size == 0 || (errno != EAGAIN && errno != EINTR))
			return true;
	}
	return error_set(err, "too much output");
}

char *adb_run(const struct adb *adb, const char *const *arguments, struct error *err)
{
	AUTO(child_deinit) struct child child = CHILD_NONE;
	AUTO(bytes_deinit) struct bytes output = { 0 };
	const char *verb = arguments[0];
	string_vec argv = { 0 };

	vec_push(&argv, adb->program);
	if (adb->serial) {
		vec_push(&argv, "-s");
		vec_push(&argv, adb->serial);
	}
	do
		vec_push(&argv, *arguments);
	while (*arguments++);

	AUTO_CLOSE int fd = child_start(&child, argv.items, CHILD_DETACHED, err);

	vec_deinit(&argv);
	if (fd < 0 || !read_output(&child, fd, adb->options, &output, err)) {
		error_format_prefix(err, "adb %s", verb);
		return NULL;
	}
	child_reap(&child, COMMAND_TIMEOUT_NS);

	AUTO_FREE char *said = child_take_errors(&child);
	const char *printed = text_trim(bytes_string(&output));

	if (child.status == 0)
		return xstrdup(printed);
	if (*said || *printed)
		error_format(err, 0, "%s", *said ? said : printed);
	else
		error_format(err, 0, "adb %s failed with exit code %d", verb, child.status);
	return NULL;
}

char *adb_shell(const struct adb *adb, struct error *err, const char *format, ...)
{
	char script[4 * KIB];
	va_list arguments;

	va_start(arguments, format);

	int length = vsnprintf(script, sizeof script, format, arguments);

	va_end(arguments);
	if (length < 0 || (size_t)length >= sizeof script) {
		error_format(err, E2BIG, "a command for the device is too long");
		return NULL;
	}
	return adb_run(adb, (const char *[]){ "shell", "-n", "-T", script, NULL }, err);
}

static char *find_adb(struct error *err)
{
	static const char *const sdk_variables[] = { "ANDROID_HOME", "ANDROID_SDK_ROOT" };
	char *found = program_on_path("adb");

	for (size_t i = 0; !found && i < ARRAY_SIZE(sdk_variables); i++) {
		const char *sdk = getenv(sdk_variables[i]);
		AUTO_FREE char *path = sdk ? xasprintf("%s/platform-tools/adb", sdk) : NULL;

		if (path && access(path, X_OK) == 0)
			found = TAKE(path);
	}
	if (!found)
		error_format(err, ENOENT,
			     "adb is neither on PATH nor under $ANDROID_HOME: install Android's "
			     "platform tools");
	return found;
}

static bool check_state(const char *serial, const char *state, struct error *err)
{
	if (text_equal(state, "device") || text_equal(state, "recovery"))
		return true;
	if (text_equal(state, "unauthorized") || text_equal(state, "authorizing"))
		return error_code(
			err, EACCES,
			"the device %s is unauthorized: unlock it and accept the prompt to "
			"allow USB debugging",
			serial);
	if (text_after(state, "no permissions"))
		return error_code(err, EACCES,
				  "adb may not open the device %s: join the plugdev group, and "
				  "install Android's udev rules",
				  serial);
	return error_code(err, ENODEV,
			  "the device %s is not ready (%s): wait for it to boot, or reconnect it",
			  serial, state);
}

/* The lines of `adb devices` that matter are SERIAL, a tab and STATE. */
static bool choose_device(struct adb *adb, char *listing, const char *wanted, struct error *err)
{
	AUTO(bytes_deinit) struct bytes serials = { 0 };
	const char *serial = NULL, *state = NULL;
	size_t matches = 0;

	for (char *line; (line = text_next_word(&listing, "\r\n"));) {
		char *tab = strchr(line, '\t');

		if (!tab)
			continue;
		*tab = '\0';
		bytes_printf(&serials, "%s%s", serials.size ? ", " : "", line);
		if (!wanted || text_equal(line, wanted)) {
			serial = line;
			state = tab + 1;
			matches++;
		}
	}
	if (!serials.size)
		return error_code(
			err, ENODEV,
			"adb sees no device: plug one in and turn on USB debugging, or run "
			"'adb connect HOST'");
	if (!serial)
		return error_code(err, ENODEV, "adb sees no device '%s'; it sees %s", wanted,
				  bytes_string(&serials));
	if (matches > 1)
		return error_set(
			err,
			"adb sees several devices (%s): choose one with --device adb:SERIAL "
			"or $ANDROID_SERIAL",
			bytes_string(&serials));
	adb->serial = xstrdup(serial);
	return check_state(serial, state, err);
}

struct adb *adb_new(const char *serial, const struct transport_options *options, struct error *err)
{
	struct adb *adb = NEW(struct adb);
	const char *wanted = *serial ? serial : getenv("ANDROID_SERIAL");
	AUTO_FREE char *listing = NULL;

	adb->options = options;
	adb->program = find_adb(err);
	if (adb->program)
		listing = adb_run(adb, (const char *[]){ "devices", NULL }, err);
	if (listing && choose_device(adb, listing, wanted && *wanted ? wanted : NULL, err))
		return adb;
	adb_free(adb);
	return NULL;
}

void adb_free(struct adb *adb)
{
	if (!adb)
		return;
	free(adb->program);
	free(adb->serial);
	free(adb->component);
	free(adb);
}
