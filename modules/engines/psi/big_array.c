#include "modules/engines/psi/big_array.h"

#include <assert.h>
#include <string.h>

#include "runtime/base/secret.h"

#define MIN_CAPACITY 1024

int big_array_append(struct big_array *array, const void *items, size_t count, struct error *err)
{
    if (count == 0)
        return 0;
    if (count > array->capacity - array->count) {
        size_t capacity = MAX(array->capacity + array->capacity / 2, MIN_CAPACITY) + count;
        void *grown = reallocarray(array->items, capacity, array->item_bytes);

        if (!grown)
            return error_set(err, ERROR_LIMIT,
                             "there is not enough memory: a list could not grow past %zu MiB",
                             array->capacity * array->item_bytes >> 20);
        array->items = grown;
        array->capacity = capacity;
    }
    memcpy(array->items + array->count * array->item_bytes, items, count * array->item_bytes);
    array->count += count;
    return 0;
}

void *big_array_at(const struct big_array *array, size_t index)
{
    assert(index < array->count);
    return array->items + index * array->item_bytes;
}

void big_array_release(struct big_array *array)
{
    free(array->items);
    *array = (struct big_array){ .item_bytes = array->item_bytes };
}

static int compare_items(const void *a, const void *b, void *item_bytes)
{
    return memcmp(a, b, *(const size_t *)item_bytes);
}

void big_array_sort_distinct(struct big_array *array)
{
    size_t last = 0;

    if (array->count == 0)
        return;
    qsort_r(array->items, array->count, array->item_bytes, compare_items, &array->item_bytes);
    for (size_t i = 1; i < array->count; i++)
        if (memcmp(big_array_at(array, last), big_array_at(array, i), array->item_bytes) != 0)
            memmove(big_array_at(array, ++last), big_array_at(array, i), array->item_bytes);
    array->count = last + 1;
}

bool big_array_has(const struct big_array *array, const void *item)
{
    for (size_t low = 0, high = array->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = memcmp(item, big_array_at(array, middle), array->item_bytes);

        if (order == 0)
            return true;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

static void swap_bytes(unsigned char *a, unsigned char *b, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char kept = a[i];

        a[i] = b[i];
        b[i] = kept;
    }
}

/* Fisher-Yates. */
void big_array_shuffle(struct big_array *array)
{
    assert(array->count <= UINT32_MAX);
    for (uint32_t left = (uint32_t)array->count; left > 1; left--)
        swap_bytes(big_array_at(array, left - 1), big_array_at(array, random_below(left)),
                   array->item_bytes);
}
