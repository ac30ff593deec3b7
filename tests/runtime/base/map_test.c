#include "runtime/base/map.h"

#include <stdio.h>

#include "tests/support/test.h"

#define KEY_COUNT 200

static void assert_keys(const struct map *map, const char *expected)
{
    AUTO(buf_release) struct buf keys = { 0 };

    MAP_FOREACH(entry, map)
        buf_append_text(&keys, entry->key);
    assert_string_equal(buf_text(&keys), expected);
}

static void a_zeroed_map_is_empty(UNUSED void **state)
{
    AUTO(map_release) struct map map = { 0 };

    assert_null(map_get(&map, "a"));
    assert_null(map_remove(&map, "a"));
    assert_keys(&map, "");
}

static void entries_keep_their_order_and_may_be_removed_on_a_walk(UNUSED void **state)
{
    AUTO(map_release) struct map map = { 0 };

    for (char key[] = "e"; key[0] >= 'a'; key[0]--)
        map_put(&map, key, "old");
    assert_string_equal(map_put(&map, "d", "new"), "old");
    assert_keys(&map, "edcba");
    MAP_FOREACH(entry, &map)
        if (strchr("eca", entry->key[0]))
            map_remove(&map, entry->key);
    map_put(&map, "e", "again");
    assert_keys(&map, "dbe");
}

static void a_map_agrees_with_an_array(UNUSED void **state)
{
    static char values[16];
    AUTO(map_release) struct map map = { 0 };
    void *model[KEY_COUNT] = { 0 };
    size_t count = 0;
    uint64_t seed = 5;

    for (int round = 0; round < 10000; round++) {
        uint32_t index = test_random(&seed, KEY_COUNT);
        void *value = test_random(&seed, 3) ? &values[round % 16] : NULL;
        char key[16];

        snprintf(key, sizeof key, "%u", index);
        assert_ptr_equal(map_get(&map, key), model[index]);
        assert_ptr_equal(value ? map_put(&map, key, value) : map_remove(&map, key), model[index]);
        count = count + (value != NULL) - (model[index] != NULL);
        model[index] = value;
        assert_int_equal(map.count, count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_zeroed_map_is_empty),
        cmocka_unit_test(entries_keep_their_order_and_may_be_removed_on_a_walk),
        cmocka_unit_test(a_map_agrees_with_an_array),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
