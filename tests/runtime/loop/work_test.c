#include "runtime/loop/work.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "tests/support/test.h"

struct chore {
    sem_t may_finish;
    bool fails;
    pthread_t ran_on;
    bool done;
    struct error outcome;
    atomic_int free_count;
};

static int run(void *data, struct error *err)
{
    struct chore *chore = data;

    sem_wait(&chore->may_finish);
    chore->ran_on = pthread_self();
    return chore->fails ? error_set(err, ERROR_UNAVAILABLE, "no disk") : 0;
}

static void free_data(void *data)
{
    ((struct chore *)data)->free_count++;
}

static void on_done(UNUSED void *arg, void *data, const struct error *err)
{
    struct chore *chore = data;

    assert_int_equal(chore->free_count, 0);
    chore->done = true;
    if (err)
        chore->outcome = *err;
}

static const struct work_type chore_type = { run, free_data };

static void work_runs_elsewhere_and_reports_to_the_loop(UNUSED void **state)
{
    AUTO(loop_release) struct loop *loop = test_loop();

    for (int fails = 0; fails < 2; fails++) {
        struct chore chore = { .fails = fails };

        sem_init(&chore.may_finish, 0, 1);
        work_start(loop, &chore_type, &chore, on_done, NULL);
        run_until(loop, chore.done);
        assert_false(pthread_equal(chore.ran_on, pthread_self()));
        assert_string_equal(chore.outcome.message, fails ? "no disk" : "");
        assert_int_equal(chore.free_count, 1);
    }
}

static void abandoned_work_may_outlive_its_loop(UNUSED void **state)
{
    AUTO(loop_release) struct loop *waiter = test_loop();
    struct loop *loop = test_loop();
    struct chore chore = { 0 };

    sem_init(&chore.may_finish, 0, 0);
    work_abandon(work_start(loop, &chore_type, &chore, on_done, NULL));
    loop_free(loop);
    assert_int_equal(chore.free_count, 0);
    sem_post(&chore.may_finish);
    run_until(waiter, chore.free_count == 1);
    assert_false(chore.done);
}

static void work_abandoned_as_it_ends_is_freed_once(UNUSED void **state)
{
    AUTO(loop_release) struct loop *loop = test_loop();

    for (int round = 0; round < 40; round++) {
        struct chore chore = { 0 };

        sem_init(&chore.may_finish, 0, 1);
        struct work *work = work_start(loop, &chore_type, &chore, on_done, NULL);
        for (int turn = 0; turn < round; turn++)
            sched_yield();
        work_abandon(work);
        run_until(loop, chore.free_count > 0);
        assert_int_equal(chore.free_count, 1);
        assert_false(chore.done);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_runs_elsewhere_and_reports_to_the_loop),
        cmocka_unit_test(abandoned_work_may_outlive_its_loop),
        cmocka_unit_test(work_abandoned_as_it_ends_is_freed_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
