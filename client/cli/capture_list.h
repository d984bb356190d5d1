/* What perfc capture list prints. */
#pragma once

#include "proto/session.pb-c.h"

void capture_list_print(const Perfd__Captures *captures);
void capture_list_print_json(const Perfd__Captures *captures);
