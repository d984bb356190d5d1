#include "daemon/monitor/scheduling.h"

#include <linux/sched.h>
#include <linux/sched/types.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Not a real-time policy: a flood of samples must cost samples, and never starve the machine. */
enum { NICENESS = -15, SLICE_NS = 300000 };

void schedule_promptly(pid_t pid, bool may_take_more_cpu)
{
	struct sched_attr attributes;

	if (may_take_more_cpu)
		setpriority(PRIO_PROCESS, (id_t)pid, NICENESS);
	if (syscall(SYS_sched_getattr, pid, &attributes, sizeof attributes, 0) < 0 ||
	    attributes.sched_policy != SCHED_NORMAL)
		return;
	/* Since Linux 6.12 a task that asks for short slices runs as soon as it wakes. */
	attributes.sched_runtime = SLICE_NS;
	syscall(SYS_sched_setattr, pid, &attributes, 0);
}
