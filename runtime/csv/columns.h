/* Finding a table's column by the name that someone typed. */
#pragma once

#include "runtime/base/json.h"

/*
 * The position of the column that a user means by `wanted`, among an array of names. An exact
 * match wins; else letter case and surrounding spaces are ignored. No match gives ERROR_NOT_FOUND
 * and a message that lists the columns; two equally good matches give ERROR_INVALID.
 */
int table_find_column(const json_t *columns, const char *wanted, size_t *out, struct error *err);

/* For many look-ups in one table, each in constant time. Start with { COLUMNS }, which it borrows.
 */
struct column_finder {
    const json_t *columns;
    json_t *exact, *folded;
};
int column_finder_find(struct column_finder *finder, const char *wanted, size_t *out,
                       struct error *err);
/* The column's real name, or NULL where column_finder_find would fail. */
const char *column_finder_resolve(struct column_finder *finder, const char *wanted);
void column_finder_release(struct column_finder *finder);
