/* One column finder for each table in a round, so that a job's size alone decides its cost. */
#pragma once

#include "runtime/csv/columns.h"
#include "runtime/store/docs.h"

/* `finders` starts zeroed. */
struct column_finder *finder_for(struct map *finders, const struct doc *table);
void finders_release(struct map *finders);
