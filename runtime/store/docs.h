/* Documents, and an indexed set of them in memory. */
#pragma once

#include "runtime/base/json.h"
#include "runtime/base/map.h"

struct doc {
    const char *kind, *id;
    const char *parent; /* groups documents, as a job does its parts; "" for none */
    int64_t revision;   /* of the commit that last wrote it */
    int64_t position;   /* in order of creation */
    bool live;          /* every process holds the live ones; the others must be queried */
    json_t *body;       /* shared, so never changed in place; NULL in the notice of a deletion */
    json_t *record;     /* the JSON form, which owns all of the above */
};

/* A view of a record; it takes no reference. */
struct doc doc_of(json_t *record);

/* A zeroed struct is empty. */
struct docs {
    struct map kinds;    /* kind to a map of id to doc */
    struct map families; /* "KIND PARENT" to a map of id to doc */
};

/* Adds or replaces a document. */
void docs_put(struct docs *docs, json_t *record);
void docs_put_all(struct docs *docs, const json_t *records);
void docs_remove(struct docs *docs, const char *kind, const char *id);
void docs_release(struct docs *docs);

/* What these return is valid until the set changes. NULL if there is no such document. */
const struct doc *docs_get(const struct docs *docs, const char *kind, const char *id);
json_t *docs_body(const struct docs *docs, const char *kind, const char *id);
/* Maps of id to doc, in the order that they were added; never NULL. */
const struct map *docs_of_kind(const struct docs *docs, const char *kind);
const struct map *docs_of_parent(const struct docs *docs, const char *kind, const char *parent);

/* Declares `item`, a const struct doc *, and walks such a map. */
#define DOCS_FOREACH(item, map)                                                           \
    for (const struct map_entry *item##_at = (map)->first, *item##_go = item##_at;        \
         item##_go && item##_at; item##_at = item##_at->next)                             \
        for (const struct doc *(item) = (item##_go = NULL, item##_at->value); !item##_go; \
             item##_go = item##_at)
