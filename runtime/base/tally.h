/* A count for each text. A zeroed struct is empty, and a count of 0 takes no room. */
#pragma once

#include "runtime/base/map.h"

struct tally {
    struct map counts;
};

size_t tally_get(const struct tally *tally, const char *key);
/* Both return the new count. Only what was added may be removed. */
size_t tally_add(struct tally *tally, const char *key);
size_t tally_remove(struct tally *tally, const char *key);
void tally_release(struct tally *tally);
