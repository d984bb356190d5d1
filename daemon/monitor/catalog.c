/* Copies the kernel's descriptions of PMUs and tracepoints out of sysfs and tracefs, unparsed. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base/io.h"
#include "daemon/monitor/calls.h"

#define ENTRY_SIZE_MAX (256 * KIB)

/* The mount is attached nowhere: it has a namespace of its own, and goes with the descriptor. */
static int mount_private_tracefs(void)
{
	AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

bool catalog_open_tracefs(struct monitor *monitor, struct error *err)
{
	if (!monitor->facts.may_see_kernel)
		return error_code(err, EACCES,
				  "permission denied: tracepoints need a client that may profile "
				  "the kernel, and a daemon that runs as root");
	if (monitor->tracefs >= 0)
		return true;
	if (access("/sys/kernel/tracing/events", R_OK) == 0)
		monitor->tracefs = open("/sys/kernel/tracing", O_PATH | O_CLOEXEC);
	else
		monitor->tracefs = mount_private_tracefs();
	/* Tried last, since merely looking there makes the kernel mount it. */
	if (monitor->tracefs < 0 && access("/sys/kernel/debug/tracing/events", R_OK) == 0)
		monitor->tracefs = open("/sys/kernel/debug/tracing", O_PATH | O_CLOEXEC);
	return monitor->tracefs >= 0 ||
	       error_code(err, EACCES,
			  "tracepoints are out of reach: tracefs cannot be read or mounted; run "
			  "perfd as root");
}

static bool add_entry(struct call *call, const char *name, const struct bytes *text,
		      struct error *err)
{
	uint32_t size = (uint32_t)text->size;

	return call_reply_data(call, name, strlen(name) + 1, err) &&
	       call_reply_data(call, &size, sizeof size, err) &&
	       call_reply_data(call, text->data, size, err);
}

/* A file that cannot be read is left out. */
static bool add_file(struct call *call, const char *name, int directory, const char *path,
		     struct error *err)
{
	AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
	AUTO(bytes_deinit) struct bytes text = { 0 };

	return fd < 0 || !read_to_end(fd, ENTRY_SIZE_MAX, &text) ||
	       add_entry(call, name, &text, err);
}

typedef bool entry_visitor(struct call *call, int root, const char *parent,
			   const struct dirent *entry, struct error *err);

static bool visit(struct call *call, int root, const char *path, entry_visitor *visitor,
		  struct error *err)
{
	struct dirent **entries = NULL;
	int count = scandirat(root, path, &entries, NULL, alphasort);
	bool succeeded = true;

	for (int i = 0; i < count; i++) {
		if (succeeded && entries[i]->d_name[0] != '.')
			succeeded = visitor(call, root, path, entries[i], err);
		free(entries[i]);
	}
	free(entries);
	return succeeded;
}

static bool add_pmu_file(struct call *call, int root, const char *parent,
			 const struct dirent *entry, struct error *err)
{
	AUTO_FREE char *path = xasprintf("%s/%s", parent, entry->d_name);

	return add_file(call, path, root, path, err);
}

static bool add_pmu(struct call *call, int root, const char *parent, const struct dirent *entry,
		    struct error *err)
{
	static const char *const parts[] = { "type", "cpus", "cpumask", "format", "events" };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", entry->d_name, parts[i]);

		if (!add_file(call, path, root, path, err) ||
		    !visit(call, root, path, add_pmu_file, err))
			return false;
	}
	return true;
}

static bool add_tracepoint(struct call *call, int root, const char *parent,
			   const struct dirent *entry, struct error *err)
{
	AUTO_FREE char *name = xasprintf("%s:%s", text_basename(parent), entry->d_name);

	return entry->d_type != DT_DIR || add_entry(call, name, &(struct bytes){ 0 }, err);
}

static bool add_system(struct call *call, int root, const char *parent, const struct dirent *entry,
		       struct error *err)
{
	AUTO_FREE char *path = xasprintf("%s/%s", parent, entry->d_name);

	/* ftrace's own record types cannot be sampled. */
	return text_equal(entry->d_name, "ftrace") || visit(call, root, path, add_tracepoint, err);
}

static bool add_format(struct call *call, int tracefs, const char *name, struct error *err)
{
	const char *colon = strchr(name, ':');
	AUTO_FREE char *path = NULL;

	if (colon && !strpbrk(name, "/."))
		path = xasprintf("events/%.*s/%s/format", (int)(colon - name), name, colon + 1);
	if (!path || faccessat(tracefs, path, R_OK, 0) < 0)
		return error_code(err, ENOENT, "this kernel has no tracepoint %s", name);
	return add_file(call, "format", tracefs, path, err) &&
	       add_file(call, "header_page", tracefs, "events/header_page", err) &&
	       add_file(call, "header_event", tracefs, "events/header_event", err);
}

bool call_catalog(struct call *call, struct error *err)
{
	struct monitor *monitor = call->monitor;

	if (call->request.index == CATALOG_PMUS) {
		AUTO_CLOSE int pmus = open("/sys/bus/event_source/devices", O_PATH | O_CLOEXEC);

		return visit(call, pmus, ".", add_pmu, err);
	}
	if (!catalog_open_tracefs(monitor, err))
		return false;
	if (call->request.index == CATALOG_TRACEPOINTS)
		return visit(call, monitor->tracefs, "events", add_system, err);
	if (call->request.index == CATALOG_TRACEPOINT_FORMAT)
		return add_format(call, monitor->tracefs, call->request.text, err);
	return error_code(err, EINVAL, "this daemon has no such catalog");
}
