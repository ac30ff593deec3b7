#include "runtime/base/map.h"

#include <pthread.h>
#include <sodium.h>
#include <string.h>

#include "runtime/base/alloc.h"
#include "runtime/base/buf.h"

static unsigned char hash_key[crypto_shorthash_KEYBYTES];

static void draw_hash_key(void)
{
    crypto_shorthash_keygen(hash_key);
}

static size_t hash_of(const char *key)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    unsigned char hash[crypto_shorthash_BYTES];

    pthread_once(&once, draw_hash_key);
    crypto_shorthash(hash, (const unsigned char *)key, strlen(key), hash_key);
    return (size_t)bytes_read_uint(hash, sizeof hash);
}

/* The link that points to the key's entry, or the empty link at the end of its chain. */
static struct map_entry **find(const struct map *map, const char *key, size_t hash)
{
    struct map_entry **link = &map->buckets[hash & (map->bucket_count - 1)];

    while (*link && ((*link)->hash != hash || strcmp((*link)->key, key) != 0))
        link = &(*link)->chain;
    return link;
}

static void grow(struct map *map)
{
    free(map->buckets);
    map->bucket_count = MAX(map->bucket_count * 2, 4);
    map->buckets = xcalloc(map->bucket_count, sizeof *map->buckets);
    for (struct map_entry *entry = map->first; entry; entry = entry->next) {
        struct map_entry **bucket = &map->buckets[entry->hash & (map->bucket_count - 1)];

        entry->chain = *bucket;
        *bucket = entry;
    }
}

void *map_get(const struct map *map, const char *key)
{
    struct map_entry *entry = map->count ? *find(map, key, hash_of(key)) : NULL;

    return entry ? entry->value : NULL;
}

void *map_put(struct map *map, const char *key, void *value)
{
    if (map->count >= map->bucket_count)
        grow(map);

    size_t hash = hash_of(key), key_size = strlen(key) + 1;
    struct map_entry **link = find(map, key, hash), *entry = *link;
    if (!entry) {
        entry = *link = xcalloc(1, sizeof *entry + key_size);
        memcpy(entry->key, key, key_size);
        entry->hash = hash;
        entry->previous = map->last;
        *(map->last ? &map->last->next : &map->first) = entry;
        map->last = entry;
        map->count++;
    }

    void *old = entry->value;
    entry->value = value;
    return old;
}

void *map_remove(struct map *map, const char *key)
{
    struct map_entry **link = map->count ? find(map, key, hash_of(key)) : NULL;

    if (!link || !*link)
        return NULL;

    struct map_entry *entry = *link;
    void *value = entry->value;
    *link = entry->chain;
    *(entry->previous ? &entry->previous->next : &map->first) = entry->next;
    *(entry->next ? &entry->next->previous : &map->last) = entry->previous;
    map->count--;
    free(entry);
    return value;
}

void map_release(struct map *map)
{
    MAP_FOREACH(entry, map)
        free(entry);
    free(map->buckets);
    *map = (struct map){ 0 };
}
