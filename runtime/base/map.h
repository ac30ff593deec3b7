/*
 * A hash table from text to pointers that remembers the order of insertion. A zeroed struct is
 * empty. It copies keys and borrows values. Hashes are keyed, because peers choose some keys.
 */
#pragma once

#include <stddef.h>

struct map_entry {
    struct map_entry *next, *previous; /* in order of insertion */
    struct map_entry *chain;
    size_t hash;
    void *value;
    char key[];
};

struct map {
    struct map_entry **buckets;
    struct map_entry *first, *last;
    size_t bucket_count;
    size_t count; /* may be read directly */
};

/* Declares `entry`. The body may remove that entry, and no other. */
#define MAP_FOREACH(entry, map)                                    \
    for (struct map_entry * (entry) = (map)->first, *entry##_next; \
         (entry) && (entry##_next = (entry)->next, 1); (entry) = entry##_next)

void *map_get(const struct map *map, const char *key);
/* Returns the value that was there, if any; the entry then keeps its place in the order. */
void *map_put(struct map *map, const char *key, void *value);
/* Returns the value that was there, if any. */
void *map_remove(struct map *map, const char *key);
/* Frees the table, not the values. */
void map_release(struct map *map);
