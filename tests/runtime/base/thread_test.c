#include "runtime/base/thread.h"

#include <signal.h>

#include "tests/support/test.h"

static void *read_mask(void *mask)
{
    pthread_sigmask(SIG_BLOCK, NULL, mask);
    return NULL;
}

static void signals_are_blocked_in_the_thread_and_not_in_its_starter(UNUSED void **state)
{
    sigset_t mask;
    pthread_t thread;
    struct error err;

    sigemptyset(&mask);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    assert_ok(thread_start(&thread, "mask", read_mask, &mask, &err));
    pthread_join(thread, NULL);
    assert_true(sigismember(&mask, SIGTERM) && sigismember(&mask, SIGCHLD));
    read_mask(&mask);
    assert_false(sigismember(&mask, SIGTERM));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signals_are_blocked_in_the_thread_and_not_in_its_starter),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
