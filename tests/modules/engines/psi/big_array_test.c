#include "modules/engines/psi/big_array.h"

#include <sodium.h>

#include "tests/support/test.h"

static void a_sorted_array_holds_each_item_once(UNUSED void **state)
{
    AUTO(big_array_release) struct big_array array = BIG_ARRAY_OF(uint32_t);
    bool added[4000] = { false };
    size_t distinct = 0;
    uint64_t seed = 3;
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(added); i++) {
        uint32_t item = test_random(&seed, ARRAY_SIZE(added));

        distinct += !added[item];
        added[item] = true;
        assert_ok(big_array_append(&array, &item, 1, &err));
    }
    big_array_sort_distinct(&array);
    assert_int_equal(array.count, distinct);
    for (uint32_t item = 0; item < ARRAY_SIZE(added); item++)
        assert_int_equal(big_array_has(&array, &item), added[item]);
}

/* The bounds are 7 standard deviations out, yet exclude what the usual mistakes give. */
static void a_shuffle_gives_every_order_equally_often(UNUSED void **state)
{
    static const char orders[] = "abc acb bac bca cab cba ";
    int counts[6] = { 0 };
    struct error err;

    for (int round = 0; round < 60000; round++) {
        AUTO(big_array_release) struct big_array array = BIG_ARRAY_OF(char);

        assert_ok(big_array_append(&array, "abc", 3, &err));
        big_array_shuffle(&array);

        const char *order = memmem(orders, sizeof orders, big_array_at(&array, 0), 3);
        assert_non_null(order);
        counts[(order - orders) / 4]++;
    }
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
        assert_in_range(counts[i], 10000 - 640, 10000 + 640);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sorted_array_holds_each_item_once),
        cmocka_unit_test(a_shuffle_gives_every_order_equally_often),
    };

    return sodium_init() < 0 ? EXIT_FAILURE : cmocka_run_group_tests(tests, NULL, NULL);
}
