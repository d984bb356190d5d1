/* ProGuard and R8 mapping files, which give obfuscated Java methods their names back. */
#pragma once

#include "common/base/error.h"
#include "common/base/names.h"

struct proguard_entry {
	const char *original; /* NULL if `names` holds the text only as some original name. */
	bool synthesized; /* R8 made it up. */
};

/* A zeroed one is empty. */
struct proguard {
	struct names names;
	/* By the number of the obfuscated "class", or "class method". */
	VEC(struct proguard_entry) entries;
};

bool proguard_add_file(struct proguard *proguard, const char *path, struct error *err);
void proguard_deinit(struct proguard *proguard);

/* The original of "class.method", which the caller frees; NULL if the class is not listed. */
char *proguard_restore(const struct proguard *proguard, const char *name, bool *synthesized);
