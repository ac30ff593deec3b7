#include "supervisor/restart.h"

#include "tests/support/test.h"

static int64_t delay_after(struct restart_record *record, bool became_ready, int64_t lived_ms)
{
    *record = restart_record_after(*record, (struct child_run){ became_ready, lived_ms });
    return restart_delay_ms(*record);
}

static void only_a_child_that_was_ready_and_lived_a_second_restarts_at_once(UNUSED void **state)
{
    assert_int_equal(delay_after(&(struct restart_record){ 0 }, true, 1000), 0);
    assert_in_range(delay_after(&(struct restart_record){ 0 }, true, 999), 38, 50);
    assert_in_range(delay_after(&(struct restart_record){ 0 }, false, HOUR_MS), 38, 50);
}

static void a_crash_loop_doubles_the_delay_up_to_the_cap(UNUSED void **state)
{
    struct restart_record record = { 0 };
    int64_t ceiling = 50;

    for (int crash = 0; crash < 100; crash++, ceiling = MIN(ceiling * 2, 5000))
        assert_in_range(delay_after(&record, false, 0), ceiling * 3 / 4, ceiling);
}

static void a_healthy_run_resets_the_delay(UNUSED void **state)
{
    struct restart_record record = { 0 };

    for (int crash = 0; crash < 8; crash++)
        delay_after(&record, false, 0);
    assert_int_equal(delay_after(&record, true, 1000), 0);
    assert_in_range(delay_after(&record, false, 0), 38, 50);
}

static void dying_every_few_seconds_is_a_crash_loop_until_a_steady_run(UNUSED void **state)
{
    struct restart_record record = { 0 };

    for (int run = 0; run < 12; run++)
        assert_int_equal(delay_after(&record, true, 4000), 0);
    assert_in_range(delay_after(&record, true, 4000), 38, 50);
    assert_in_range(delay_after(&record, true, MINUTE_MS - 1), 75, 100);
    assert_int_equal(delay_after(&record, true, MINUTE_MS), 0);
    assert_int_equal(delay_after(&record, true, 4000), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_child_that_was_ready_and_lived_a_second_restarts_at_once),
        cmocka_unit_test(a_crash_loop_doubles_the_delay_up_to_the_cap),
        cmocka_unit_test(a_healthy_run_resets_the_delay),
        cmocka_unit_test(dying_every_few_seconds_is_a_crash_loop_until_a_steady_run),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
