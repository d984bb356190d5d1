#include "client/cli/symbol_options.h"

#include "client/cli/command.h"

#define FIELD(name) offsetof(struct symbol_options, name)

const struct option_spec symbol_option_specs[] = {
	{ "--symfs", "DIR", option_string, FIELD(symfs),
	  "look for the device's files below DIR, by their paths" },
	{ "--symdir", "DIR", option_strings, FIELD(symdirs),
	  "look for files anywhere below DIR, by build id; may be repeated" },
	{ "--kallsyms", "FILE", option_string, FIELD(kallsyms),
	  "take kernel symbols from this copy of /proc/kallsyms" },
	{ "--vmlinux", "FILE", option_string, FIELD(vmlinux),
	  "take kernel symbols, source lines and code from this kernel image" },
	{ "--no-demangle", NULL, option_flag, FIELD(no_demangle),
	  "show C++ and Rust names as the linker sees them" },
	{ 0 },
};

static void say_notice(void *context, const char *message)
{
	say("%s", message);
}

struct symbolizer *symbol_options_open(const struct symbol_options *options, struct error *err)
{
	struct symbolizer *symbolizer = symbolizer_new(options, err);

	if (symbolizer)
		symbolizer_on_notice(symbolizer, say_notice, NULL);
	return symbolizer;
}
