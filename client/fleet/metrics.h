/* A device's captures in Prometheus's text format. */
#pragma once

#include "common/base/bytes.h"
#include "proto/session.pb-c.h"

/* `list` is NULL if the device could not be asked. */
void metrics_write(const Perfd__Captures *list, struct bytes *out);
