#include "runtime/resource/placement.h"

#include <stdlib.h>

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_rooms(const struct room *a, const struct room *b)
{
    if (a->cpu_milli != b->cpu_milli)
        return compare_numbers(a->cpu_milli, b->cpu_milli);
    if (a->memory_bytes != b->memory_bytes)
        return compare_numbers(a->memory_bytes, b->memory_bytes);
    return compare_numbers(a->replicas, b->replicas);
}

static int hardest_first(const void *left, const void *right)
{
    const struct want *a = left, *b = right;

    if (a->required != b->required)
        return a->required ? -1 : 1;
    if (a->needs_home != b->needs_home)
        return a->needs_home ? -1 : 1;
    return compare_rooms(&b->size, &a->size);
}

bool room_fits(const struct room *size, const struct room *free)
{
    return size->replicas <= free->replicas &&
           (!size->cpu_milli || size->cpu_milli <= free->cpu_milli) &&
           (!size->memory_bytes || size->memory_bytes <= free->memory_bytes);
}

static bool fits(const struct want *want, const struct berth *berth)
{
    return (berth->is_home || !want->needs_home) && room_fits(&want->size, &berth->free);
}

void room_take(struct room *from, const struct room *size)
{
    from->cpu_milli -= size->cpu_milli;
    from->memory_bytes -= size->memory_bytes;
    from->replicas -= size->replicas;
}

void room_add(struct room *to, const struct room *size)
{
    room_take(to, &(struct room){ -size->cpu_milli, -size->memory_bytes, -size->replicas });
}

static void give_back(struct want *want)
{
    if (want->berth)
        room_add(&want->berth->free, &want->size);
    want->berth = NULL;
}

/* `preference` is 1 for the emptiest berth that fits, and -1 for the fullest. */
static bool try_placing(struct berth *berths, size_t berth_count, struct want *wants,
                        size_t want_count, int preference)
{
    for (struct want *want = wants; want < wants + want_count; want++) {
        want->berth = NULL;
        for (struct berth *berth = berths; berth < berths + berth_count; berth++)
            if (fits(want, berth) &&
                (!want->berth || compare_rooms(&berth->free, &want->berth->free) == preference))
                want->berth = berth;
        if (want->berth) {
            room_take(&want->berth->free, &want->size);
        } else if (want->required) {
            for (struct want *placed = wants; placed < want; placed++)
                give_back(placed);
            return false;
        }
    }
    return true;
}

bool place_gang(struct berth *berths, size_t berth_count, struct want *wants, size_t want_count)
{
    qsort(wants, want_count, sizeof *wants, hardest_first);
    return try_placing(berths, berth_count, wants, want_count, 1) ||
           (berth_count > 1 && try_placing(berths, berth_count, wants, want_count, -1));
}
