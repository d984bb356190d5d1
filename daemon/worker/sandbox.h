/* Takes from the worker everything but the descriptors that it has or is handed. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"

/* Gives up root and all capabilities for good. The process still dies with the monitor. */
bool sandbox_drop_privileges(pid_t monitor, struct error *err);
/* From here on, only the system calls that a worker needs are allowed. */
bool sandbox_filter_calls(struct error *err);
