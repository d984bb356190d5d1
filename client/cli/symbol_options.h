/* The symbolizer as commands use it. */
#pragma once

#include "client/symbols/symbolizer.h"

/* A symbolizer whose notices go to stderr. */
struct symbolizer *symbol_options_open(const struct symbol_options *options, struct error *err);
