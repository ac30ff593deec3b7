#include "modules/datamesh/finders.h"

#include "runtime/base/alloc.h"

struct column_finder *finder_for(struct map *finders, const struct doc *table)
{
    struct column_finder *finder = map_get(finders, table->id);

    if (!finder) {
        finder = NEW(struct column_finder);
        finder->columns = json_object_get(table->body, "columns");
        map_put(finders, table->id, finder);
    }
    return finder;
}

void finders_release(struct map *finders)
{
    MAP_FOREACH(entry, finders) {
        column_finder_release(entry->value);
        free(entry->value);
    }
    map_release(finders);
}
