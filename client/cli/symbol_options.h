/* The options that say where names come from, for every command that shows or stores names. */
#pragma once

#include "client/symbols/symbolizer.h"

/* Fills a struct symbol_options. */
extern const struct option_spec symbol_option_specs[];

/* A symbolizer whose notices go to stderr. */
struct symbolizer *symbol_options_open(const struct symbol_options *options, struct error *err);
