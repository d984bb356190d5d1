/* Finds the perfd that a transport starts. */
#pragma once

#include "common/base/error.h"

/* The daemon for this machine: beside this program or library, then on PATH. Free the path. */
char *find_own_daemon(struct error *err);
