/* A table's document names the file that holds its content. Such a file never changes. */
#pragma once

#include "runtime/base/secret.h"
#include "runtime/config/paths.h"
#include "runtime/store/docs.h"

#define TABLE_MAX_BYTES (INT64_C(64) << 30)
#define TABLE_MAX_GRANTS 500

/* The table's document, or ERROR_NOT_FOUND with a message for its owner. */
int table_find(const struct docs *found, const char *name, const struct doc **out,
               struct error *err);
/* Refuses a name that is taken, unless the table is to be replaced. */
int table_check_free(const struct docs *found, const char *name, bool replace, struct error *err);
/*
 * What a consent holds a table to: that it is the same table, with the same columns. Its rows may
 * be replaced.
 */
struct hex table_pin(const struct doc *table);
/* Of a table's body. */
bool table_is_made_by(const json_t *table, const char *job_stamp);
/* Whether an open job reads the table at `domain`, or has made it. */
bool table_is_in_use(const struct docs *live, const char *domain, const struct doc *table);
/* False for NULL, as for a grant that has been revoked. Uses are not looked at. */
bool grant_is_in_force(const json_t *grant, int64_t now_ms);
/* Opens the content for reading. It stays readable if the table is replaced or removed. */
int table_open(const struct paths *paths, const struct doc *table, int *out_fd, struct error *err);
