/* The options that say which device to reach, as perfc and libperfd take them. */
#pragma once

#include "client/link/transport.h"
#include "common/base/options.h"

/* Fills a struct transport_options. */
extern const struct option_spec transport_option_specs[];

/* Takes what was not given from the environment, whose strings it borrows. "" counts as none. */
void transport_options_complete(struct transport_options *options);
