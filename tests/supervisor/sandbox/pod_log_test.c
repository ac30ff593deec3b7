#include "supervisor/sandbox/pod_log.h"

#include <fcntl.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "tests/support/test.h"

#define MAX_BYTES 100000
#define WRITE_MAX_BYTES 4096 /* what any pipe holds */

static bool file_is(const char *path, const struct buf *written)
{
    AUTO(buf_release) struct buf expected = { 0 };
    AUTO(buf_release) struct buf found = { 0 };
    size_t head = MIN(written->length, MAX_BYTES);
    size_t tail = MIN(written->length - head, POD_LOG_TAIL_BYTES);
    struct error err;

    buf_append(&expected, buf_data(written), head);
    if (head + tail < written->length)
        buf_printf(&expected,
                   "\nsotto: %zu bytes were left out here, as the log reached taskLogMaxSizeMB; "
                   "the newest follow\n",
                   written->length - head - tail);
    buf_append(&expected, buf_data(written) + written->length - tail, tail);
    assert_ok(fs_read(path, SIZE_MAX / 2, &found, &err));
    return strcmp(buf_text(&found), buf_text(&expected)) == 0;
}

static void write_some(struct pod_log *log, uint64_t *seed, struct buf *written)
{
    char bytes[WRITE_MAX_BYTES];
    size_t length = 1 + test_random(seed, sizeof bytes);

    for (size_t i = 0; i < length; i++)
        bytes[i] = (char)('a' + test_random(seed, 26));
    assert_int_equal(fd_write_all(pod_log_input(log), bytes, length), 0);
    buf_append(written, bytes, length);
    pod_log_catch_up(log);
}

static void any_run_of_pods_leaves_the_start_and_the_newest_of_all_their_output(UNUSED void **state)
{
    AUTO(test_folder_release) char *folder = test_folder();
    AUTO(memory_release) char *path = xasprintf("%s/log", folder);
    AUTO(fd_release) int fd = open(path, O_CREAT | O_WRONLY | O_APPEND | O_CLOEXEC, 0600);
    AUTO(loop_release) struct loop *loop = test_loop();
    AUTO(buf_release) struct buf written = { 0 };
    struct pod_log *log;
    struct error err;
    uint64_t seed = 4;

    while (written.length < MAX_BYTES + 4 * POD_LOG_TAIL_BYTES) {
        assert_ok(pod_log_new(loop, fd, MAX_BYTES, &log, &err));
        for (uint32_t left = test_random(&seed, 30); left > 0; left--)
            write_some(log, &seed, &written);
        pod_log_finish(log);
        assert_true(file_is(path, &written));
    }

    /* A serving does not end, so its newest lines must show while it runs. */
    assert_ok(pod_log_new(loop, fd, MAX_BYTES, &log, &err));
    write_some(log, &seed, &written);
    run_until(loop, file_is(path, &written));
    pod_log_finish(log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_run_of_pods_leaves_the_start_and_the_newest_of_all_their_output),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
