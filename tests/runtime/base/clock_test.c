#include "runtime/base/clock.h"

#include "tests/support/test.h"

static void timestamps_are_utc_in_any_time_zone(UNUSED void **state)
{
    setenv("TZ", "EAST-8", 1);
    tzset();
    assert_string_equal(timestamp_ms(7).text, "1970-01-01T00:00:00.007Z");
    assert_string_equal(timestamp_ms(INT64_C(1769903999123)).text, "2026-01-31T23:59:59.123Z");
    assert_string_equal(timestamp_seconds(INT64_C(4102444800999)).text, "2100-01-01T00:00:00Z");
}

static void the_wall_clock_counts_milliseconds_since_1970(UNUSED void **state)
{
    time_t before = time(NULL);
    int64_t seconds = clock_wall_ms() / SECOND_MS;

    assert_in_range(seconds, before, time(NULL) + 1);
}

static void a_timespec_splits_off_the_seconds(UNUSED void **state)
{
    assert_int_equal(clock_timespec(2999).tv_sec, 2);
    assert_int_equal(clock_timespec(2999).tv_nsec, 999000000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timestamps_are_utc_in_any_time_zone),
        cmocka_unit_test(the_wall_clock_counts_milliseconds_since_1970),
        cmocka_unit_test(a_timespec_splits_off_the_seconds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
