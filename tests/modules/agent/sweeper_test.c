#include "modules/agent/sweeper.h"

#include "runtime/base/alloc.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

struct fixture {
    struct loop *loop;
    struct sweeper *sweeper;
    char *root;
    struct answer answer;
};

static int set_up(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);

    f->loop = test_loop();
    f->sweeper = sweeper_new(f->loop);
    f->root = test_folder();
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    sweeper_free(f->sweeper);
    answer_release(&f->answer);
    loop_free(f->loop);
    test_folder_release(&f->root);
    free(f);
    return 0;
}

static void sweep(struct fixture *f, const char *name, bool awaited)
{
    AUTO(memory_release) char *path = xasprintf("%s/%s", f->root, name);

    sweeper_remove(f->sweeper, path, awaited ? answer_expect(&f->answer, f->loop) : NULL);
}

static void trees_go_in_order_and_a_failure_holds_up_nothing(void **state)
{
    struct fixture *f = *state;

    put_file(f->root, "a/b/c", "");
    put_file(f->root, "d/e", "");
    put_file(f->root, "file", "");
    sweep(f, "a", false);
    sweep(f, "file/below", false);
    sweep(f, "d", false);
    sweep(f, "missing", true);
    run_until(f->loop, f->answer.came);
    assert_false(f->answer.failed);
    assert_false(has_file(f->root, "a") || has_file(f->root, "d"));
}

static void a_failure_names_the_path(void **state)
{
    struct fixture *f = *state;

    put_file(f->root, "file", "");
    sweep(f, "file/below", true);
    run_until(f->loop, f->answer.came);
    assert_true(f->answer.failed);
    assert_contains(f->answer.err.message, "file/below: Not a directory");
}

static void the_queue_has_a_limit(void **state)
{
    struct fixture *f = *state;

    for (int i = 0; i <= SWEEPER_MAX_QUEUED; i++)
        sweep(f, "missing", i == SWEEPER_MAX_QUEUED);
    run_until(f->loop, f->answer.came);
    assert_int_equal(f->answer.err.code, ERROR_LIMIT);
}

static void freeing_answers_whoever_waits(void **state)
{
    struct fixture *f = *state;

    sweep(f, "missing", true);
    sweeper_free(MOVE(f->sweeper));
    run_until(f->loop, f->answer.came);
    assert_int_equal(f->answer.err.code, ERROR_UNAVAILABLE);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(trees_go_in_order_and_a_failure_holds_up_nothing),
        CASE(a_failure_names_the_path),
        CASE(the_queue_has_a_limit),
        CASE(freeing_answers_whoever_waits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
