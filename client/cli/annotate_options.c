#include "client/cli/annotate_options.h"

#define FIELD(name) offsetof(struct annotate_options, name)

const struct option_spec annotate_option_specs[] = {
	{ "--add_source_code", NULL, option_flag, FIELD(add_source_code),
	  "show source text, with samples for each line; needs --source_dirs" },
	{ "--source_dirs", "DIR...", option_strings, FIELD(source_dirs),
	  "look for source files anywhere below these directories, and nowhere else" },
	{ "--add_disassembly", NULL, option_flag, FIELD(add_disassembly),
	  "show instructions, with samples for each" },
	{ "--binary_filter", "WORD...", option_strings, FIELD(binary_filters),
	  "annotate only the binaries whose paths contain one of these words" },
	{ "--min_func_percent", "PERCENT", option_percent, FIELD(min_func_percent),
	  "leave out functions that, with their callees, have less than this share" },
	{ 0 },
};
