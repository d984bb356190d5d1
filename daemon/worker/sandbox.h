/* Takes from the worker everything but the descriptors that it has or is handed. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"

/* Gives up root and all capabilities for good, and allows only the system calls that it needs. */
bool sandbox_enter(pid_t monitor, struct error *err);
