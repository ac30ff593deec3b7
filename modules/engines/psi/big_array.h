/*
 * An array that grows with the size of a table. Unlike our small allocations it can fail, with
 * ERROR_LIMIT: a table may simply be too large for the machine. Start with BIG_ARRAY_OF.
 */
#pragma once

#include <stdbool.h>

#include "runtime/base/error.h"

struct big_array {
    size_t item_bytes;
    size_t count; /* may be read directly, and lowered to drop the last items */
    size_t capacity;
    unsigned char *items;
};
#define BIG_ARRAY_OF(type) ((struct big_array){ .item_bytes = sizeof(type) })

int big_array_append(struct big_array *array, const void *items, size_t count, struct error *err);
/* Valid until the next append. */
void *big_array_at(const struct big_array *array, size_t index);
void big_array_release(struct big_array *array);

/* Makes it a set: sorts the items by their bytes and drops repeats. */
void big_array_sort_distinct(struct big_array *array);
/* For an array that is so sorted. */
bool big_array_has(const struct big_array *array, const void *item);
/* Puts at most UINT32_MAX items in a uniformly random order, from the system's generator. */
void big_array_shuffle(struct big_array *array);
