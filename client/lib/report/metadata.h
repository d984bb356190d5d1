/* What the library says of a profile as a whole. Each function appends to `out`. */
#pragma once

#include "client/profile/profile.h"

/* False if the profile has no such feature. */
bool metadata_feature(struct profile *profile, const char *name, struct bytes *out);
/* Nothing if it has no build id for the path. */
void metadata_build_id(const struct profile *profile, const char *path, struct bytes *out);
