#include "client/cli/symbol_options.h"

#include "client/cli/command.h"

struct symbolizer *symbol_options_open(const struct symbol_options *options, struct error *err)
{
	struct symbolizer *symbolizer = symbolizer_new(options, err);

	if (symbolizer)
		symbolizer_on_notice(symbolizer, say_notice, NULL);
	return symbolizer;
}
