/* A ring holds only milliseconds, so its reader must not queue behind the programs it samples. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Does what the kernel allows of this; 0 is the caller. Threads started later inherit it. */
void schedule_promptly(pid_t pid, bool may_take_more_cpu);
