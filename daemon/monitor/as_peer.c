#include "daemon/monitor/as_peer.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/connection.h"

struct capabilities {
	struct __user_cap_header_struct header;
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
};

static struct capabilities capabilities_now(void)
{
	struct capabilities now = { { .version = _LINUX_CAPABILITY_VERSION_3 } };

	syscall(SYS_capget, &now.header, now.sets);
	return now;
}

bool has_capability(unsigned capability)
{
	return capabilities_now().sets[CAP_TO_INDEX(capability)].effective &
	       CAP_TO_MASK(capability);
}

static bool set_capabilities_in_effect(bool all)
{
	struct capabilities wanted = capabilities_now();

	for (size_t i = 0; i < ARRAY_SIZE(wanted.sets); i++)
		wanted.sets[i].effective = all ? wanted.sets[i].permitted : 0;
	return syscall(SYS_capset, &wanted.header, wanted.sets) == 0;
}

static bool set_file_identity(const struct credentials *who)
{
	bool grouped = setgroups(who->groups.count, who->groups.items) == 0;

	/* These report no failure: only asking again shows whether they took. */
	setfsgid(who->gid);
	setfsuid(who->uid);
	return grouped && (gid_t)setfsgid((gid_t)-1) == who->gid &&
	       (uid_t)setfsuid((uid_t)-1) == who->uid;
}

/* What a change of identity would lose. The monitor has one thread, and changes do not nest. */
static struct {
	struct credentials credentials;
	gid_t groups[256];
	pid_t parent;
} own;

bool as_peer_begin(const struct peer *peer)
{
	if (!peer->is_another_user)
		return true;

	int count = getgroups(ARRAY_SIZE(own.groups), own.groups);

	own.credentials =
		(struct credentials){ geteuid(), getegid(), { own.groups, MAX(count, 0) } };
	own.parent = getppid();
	if (set_file_identity(&peer->credentials) && set_capabilities_in_effect(false))
		return true;
	as_peer_end(peer);
	errno = EPERM;
	return false;
}

void as_peer_end(const struct peer *peer)
{
	int saved = errno;

	if (!peer->is_another_user)
		return;
	set_capabilities_in_effect(true);
	set_file_identity(&own.credentials);
	die_with_parent(own.parent);
	errno = saved;
}

int as_peer_openat(const struct peer *peer, int directory, const char *path, int flags)
{
	if (!as_peer_begin(peer))
		return -1;

	int fd = openat(directory, path, flags | O_CLOEXEC);

	as_peer_end(peer);
	return fd;
}
