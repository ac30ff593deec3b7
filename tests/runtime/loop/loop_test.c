#include "runtime/loop/loop.h"

#include <signal.h>
#include <sys/socket.h>

#include "runtime/base/thread.h"
#include "tests/support/test.h"

static void on_count(void *count)
{
    ++*(int *)count;
}

static void on_stop(void *loop)
{
    loop_stop(loop);
}

static void stopping_a_zeroed_watcher_is_safe(UNUSED void **state)
{
    struct timer timer = { 0 };

    soon_stop(&(struct soon){ 0 });
    io_stop(&(struct io){ 0 });
    trap_stop(&(struct trap){ 0 });
    bell_stop(&(struct bell){ 0 });
    timer_stop(&timer);
    assert_false(timer_is_running(&timer));
}

static void a_timer_fires_once_where_it_was_last_moved(UNUSED void **state)
{
    AUTO(loop_release) struct loop *loop = test_loop();
    struct timer nearer, further;
    int nearer_count = 0, further_count = 0;

    timer_init(&nearer, loop, on_count, &nearer_count);
    timer_init(&further, loop, on_count, &further_count);
    timer_start(&further, 0);
    timer_start(&further, HOUR_MS);
    timer_start(&nearer, HOUR_MS);
    timer_start(&nearer, 1);
    run_until(loop, !timer_is_running(&nearer));
    assert_int_equal(nearer_count, 1);
    assert_int_equal(further_count, 0);
    timer_stop(&further);
    assert_false(timer_is_running(&further));
}

static char order[8];

static void on_letter(void *letter)
{
    order[strlen(order)] = *(const char *)letter;
}

static void deferred_calls_run_once_in_order_unless_stopped(UNUSED void **state)
{
    static char letters[] = "abc";
    AUTO(loop_release) struct loop *loop = test_loop();
    struct soon calls[3];

    for (int i = 0; i < 3; i++) {
        soon_init(&calls[i], loop, on_letter, &letters[i]);
        soon_schedule(&calls[i]);
    }
    soon_schedule(&calls[0]);
    soon_stop(&calls[1]);
    assert_string_equal(order, "");
    loop_step(loop, HOUR_MS);
    assert_string_equal(order, "ac");
}

static void on_again(void *soon)
{
    soon_schedule(soon);
}

static void endless_deferred_calls_do_not_starve_a_timer(UNUSED void **state)
{
    AUTO(loop_release) struct loop *loop = test_loop();
    struct soon spinner;
    struct timer timer;

    soon_init(&spinner, loop, on_again, &spinner);
    soon_schedule(&spinner);
    timer_init(&timer, loop, on_stop, loop);
    timer_start(&timer, 1);
    loop_run(loop);
    assert_false(timer_is_running(&timer));
    soon_stop(&spinner);
}

static void a_stop_that_comes_first_ends_one_run_only(UNUSED void **state)
{
    AUTO(loop_release) struct loop *loop = test_loop();
    struct soon stopper;

    soon_init(&stopper, loop, on_stop, loop);
    soon_schedule(&stopper);
    loop_stop(loop);
    loop_run(loop);
    assert_true(stopper.scheduled);
    loop_run(loop);
    assert_false(stopper.scheduled);
}

static void a_descriptor_reports_only_what_is_wanted(UNUSED void **state)
{
    AUTO(loop_release) struct loop *loop = test_loop();
    int pair[2], count = 0;
    struct io io;

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    io_init(&io, loop, pair[0], on_count, &count);
    io_want(&io, false, true);
    run_until(loop, count == 1);
    io_want(&io, true, false);
    loop_step(loop, 0);
    assert_int_equal(count, 1);
    assert_int_equal(write(pair[1], "a", 1), 1);
    run_until(loop, count == 2);
    io_want(&io, false, false);
    loop_step(loop, 0);
    assert_int_equal(count, 2);
    close(pair[0]);
    close(pair[1]);
}

static void a_signal_becomes_a_loop_event(UNUSED void **state)
{
    AUTO(loop_release) struct loop *loop = test_loop();
    struct trap trap;
    int count = 0;

    trap_start(&trap, loop, SIGUSR1, on_count, &count);
    raise(SIGUSR1);
    assert_int_equal(count, 0);
    run_until(loop, count == 1);
    trap_stop(&trap);
}

static void *ring(void *bell)
{
    bell_ring(bell);
    return NULL;
}

static void another_thread_wakes_the_loop_with_a_bell(UNUSED void **state)
{
    AUTO(loop_release) struct loop *loop = test_loop();
    struct bell bell;
    pthread_t thread;
    struct error err;
    int count = 0;

    bell_start(&bell, loop, on_count, &count);
    assert_ok(thread_start(&thread, "ringer", ring, &bell, &err));
    run_until(loop, count == 1);
    pthread_join(thread, NULL);
    bell_stop(&bell);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stopping_a_zeroed_watcher_is_safe),
        cmocka_unit_test(a_timer_fires_once_where_it_was_last_moved),
        cmocka_unit_test(deferred_calls_run_once_in_order_unless_stopped),
        cmocka_unit_test(endless_deferred_calls_do_not_starve_a_timer),
        cmocka_unit_test(a_stop_that_comes_first_ends_one_run_only),
        cmocka_unit_test(a_descriptor_reports_only_what_is_wanted),
        cmocka_unit_test(a_signal_becomes_a_loop_event),
        cmocka_unit_test(another_thread_wakes_the_loop_with_a_bell),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
