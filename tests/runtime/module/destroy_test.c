#include "runtime/module/destroy.h"

#include <semaphore.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/log/log.h"
#include "tests/support/test.h"

static char order[8];
static sem_t release, released;

static void note(void *letter)
{
    order[strlen(order)] = *(const char *)letter;
}

static void hang(UNUSED void *arg)
{
    sem_wait(&release);
    sem_post(&released);
}

static bool run_logged(struct destroy_list *list, struct buf *log)
{
    AUTO(test_folder_release) char *folder = test_folder();
    AUTO(memory_release) char *path = xasprintf("%s/log", folder);
    struct error err;

    memset(order, 0, sizeof order);
    assert_ok(log_open(&(struct log_options){ .fd = -1, .path = path }, &err));
    bool clean = destroy_list_run(list);
    log_close();
    assert_ok(fs_read(path, SIZE_MAX, log, &err));
    return clean;
}

static void functions_run_once_newest_first_and_are_logged(UNUSED void **state)
{
    AUTO(buf_release) struct buf log = { 0 };
    struct destroy_list *list = destroy_list_new("node");
    char name[] = "store";

    destroy_list_add(list, name, TEST_PATIENCE_MS, note, "a");
    name[0] = 'X';
    destroy_list_add(list, "gateway", TEST_PATIENCE_MS, note, "b");
    destroy_list_add(list, "api", TEST_PATIENCE_MS, note, "c");
    assert_true(run_logged(list, &log));
    assert_string_equal(order, "cba");
    assert_contains(buf_text(&log), "INFO  node: destroyed api in ");
    assert_contains(buf_text(&log), "INFO  node: destroyed store in ");
}

static void a_function_that_hangs_does_not_skip_the_rest(UNUSED void **state)
{
    AUTO(buf_release) struct buf log = { 0 };
    struct destroy_list *list = destroy_list_new("node");

    sem_init(&release, 0, 0);
    sem_init(&released, 0, 0);
    destroy_list_add(list, "store", TEST_PATIENCE_MS, note, "a");
    destroy_list_add(list, "stuck", 20, hang, NULL);
    destroy_list_add(list, "api", TEST_PATIENCE_MS, note, "b");
    assert_false(run_logged(list, &log));
    sem_post(&release);
    sem_wait(&released);

    assert_string_equal(order, "ba");
    assert_contains(buf_text(&log), "ERROR node: destroy stuck passed its deadline of 20 ms\n");
    assert_null(strstr(buf_text(&log), "destroyed stuck"));
}

static void an_empty_list_is_clean_and_silent(UNUSED void **state)
{
    AUTO(buf_release) struct buf log = { 0 };

    assert_true(run_logged(destroy_list_new("node"), &log));
    assert_int_equal(log.length, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_run_once_newest_first_and_are_logged),
        cmocka_unit_test(a_function_that_hangs_does_not_skip_the_rest),
        cmocka_unit_test(an_empty_list_is_clean_and_silent),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
