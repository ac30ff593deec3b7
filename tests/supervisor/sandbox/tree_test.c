#include "supervisor/sandbox/tree.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "runtime/base/alloc.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

#define ROUNDS 20000

static atomic_bool is_over;

static void *swap_folders(void *arg)
{
    const int *root = arg;

    while (!is_over)
        renameat2(*root, "a/deep", *root, "shallow", RENAME_EXCHANGE);
    return NULL;
}

/* A pod's programs run while the files of the next one are placed. */
static void a_folder_that_moves_meanwhile_does_not_lead_out(UNUSED void **state)
{
    AUTO(test_folder_release) char *folder = test_folder();
    AUTO(memory_release) char *path = xasprintf("%s/root", folder);
    struct error err;
    pthread_t mover;
    int reached = 0;

    put_file(path, "a/deep/file", "");
    put_file(path, "shallow/file", "");

    AUTO(fd_release) int root = open(path, O_PATH | O_CLOEXEC);
    assert_int_equal(pthread_create(&mover, NULL, swap_folders, &root), 0);
    for (int round = 0; round < ROUNDS; round++) {
        AUTO(fd_release) int fd = -1;

        reached += tree_reach(root, "/a/deep/../../made", TREE_FILE, &fd, &err) == 0;
    }
    is_over = true;
    pthread_join(mover, NULL);
    assert_int_equal(reached, ROUNDS);
    assert_true(has_file(path, "made"));
    assert_false(has_file(folder, "made"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_folder_that_moves_meanwhile_does_not_lead_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
