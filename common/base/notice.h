/* How library code, which never prints, tells the user of something that is not a failure. */
#pragma once

#include "common/base/macros.h"

/* `text` is one line, without its ending, and may hold foreign bytes. */
typedef void notice_function(void *context, const char *text);

/* Does nothing if `function` is NULL. */
PRINTF_LIKE(3, 4)
void notice_send(notice_function *function, void *context, const char *format, ...);
