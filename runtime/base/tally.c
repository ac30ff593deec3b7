#include "runtime/base/tally.h"

#include "runtime/base/alloc.h"

size_t tally_get(const struct tally *tally, const char *key)
{
    const size_t *count = map_get(&tally->counts, key);

    return count ? *count : 0;
}

size_t tally_add(struct tally *tally, const char *key)
{
    size_t *count = map_get(&tally->counts, key);

    if (!count) {
        count = NEW(size_t);
        map_put(&tally->counts, key, count);
    }
    return ++*count;
}

size_t tally_remove(struct tally *tally, const char *key)
{
    size_t *count = map_get(&tally->counts, key), left = --*count;

    if (left == 0)
        free(map_remove(&tally->counts, key));
    return left;
}

void tally_release(struct tally *tally)
{
    MAP_FOREACH(entry, &tally->counts)
        free(entry->value);
    map_release(&tally->counts);
}
