#include "runtime/loop/backoff.h"

#include <limits.h>

#include "tests/support/test.h"

static void the_wait_doubles_up_to_the_cap(UNUSED void **state)
{
    assert_in_range(backoff_ms(0, 100, 5000), 75, 100);
    assert_in_range(backoff_ms(3, 100, 5000), 600, 800);
    assert_in_range(backoff_ms(6, 100, 5000), 3750, 5000);
    assert_in_range(backoff_ms(UINT_MAX, 100, 5000), 3750, 5000);
}

static void waits_are_spread_out(UNUSED void **state)
{
    int64_t first = backoff_ms(0, 1000, 1000);
    int different = 0;

    for (int i = 0; i < 100; i++)
        different += backoff_ms(0, 1000, 1000) != first;
    assert_true(different > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_wait_doubles_up_to_the_cap),
        cmocka_unit_test(waits_are_spread_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
