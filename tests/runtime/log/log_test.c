#include "runtime/log/log.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "runtime/base/thread.h"
#include "runtime/log/log_queue.h"
#include "tests/support/test.h"

#define LOG_MODULE "test"
#define WRITER_COUNT 4
#define LINES_PER_WRITER 500

struct fixture {
    char *folder, *path;
    struct loop *loop;
    struct buf text;
};

static int set_up(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);

    signal(SIGPIPE, SIG_IGN);
    f->folder = test_folder();
    f->path = xasprintf("%s/sotto.log", f->folder);
    f->loop = test_loop();
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    log_close();
    loop_free(f->loop);
    buf_release(&f->text);
    test_folder_release(&f->folder);
    free(f->path);
    free(f);
    return 0;
}

static void open_log(const char *path, int fd, int64_t max_bytes, int count)
{
    struct log_options options = { LOG_LEVEL_INFO, LOG_FORMAT_TEXT, fd, path, max_bytes, count };
    struct error err;

    assert_ok(log_open(&options, &err));
}

/* NULL if the file is missing. */
static const char *read_log(struct fixture *f, const char *suffix)
{
    AUTO(memory_release) char *path = xasprintf("%s%s", f->path, suffix);
    struct error err;

    buf_clear(&f->text);
    return fs_read(path, SIZE_MAX, &f->text, &err) < 0 ? NULL : buf_text(&f->text);
}

static bool log_holds(struct fixture *f, const char *part)
{
    const char *text = read_log(f, "");

    return text && strstr(text, part);
}

/* Each line is "... test: NUMBER ..." or a warning of a gap. Returns the number that is due next.
 */
static long assert_lines_add_up(const char *text, long next)
{
    for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
        const char *rest = text + strlen("2026-01-31T23:59:59.123Z ");
        const char *event = "INFO  test: ", *gap = "WARN  log: dropped ";

        if (strncmp(rest, gap, strlen(gap)) == 0) {
            next += strtol(rest + strlen(gap), NULL, 10);
        } else {
            assert_memory_equal(rest, event, strlen(event));
            assert_int_equal(strtol(rest + strlen(event), NULL, 10), next++);
        }
    }
    assert_string_equal(text, "");
    return next;
}

static void both_destinations_get_the_same_lines(void **state)
{
    struct fixture *f = *state;
    AUTO(buf_release) struct buf piped = { 0 };
    struct error err;
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    log_error(TAGS(), "too early");
    open_log(f->path, ends[1], 0, 1);
    log_info(TAGS(.job = "j"), "%d replicas", 2);
    log_relay("from the child, and no more", 14);
    log_close();
    log_error(TAGS(), "too late");
    close(ends[1]);
    assert_ok(fd_read_rest(ends[0], "pipe", SIZE_MAX, &piped, &err));
    close(ends[0]);

    assert_string_equal(read_log(f, ""), buf_text(&piped));
    assert_string_equal(buf_text(&piped) + 24, " INFO  test job=j: 2 replicas\nfrom the child\n");
}

static void the_level_can_change_while_the_log_is_open(void **state)
{
    struct fixture *f = *state;

    open_log(f->path, -1, 0, 1);
    log_debug(TAGS(), "hidden");
    log_set_level(LOG_LEVEL_DEBUG);
    log_debug(TAGS(), "shown");
    log_set_level(LOG_LEVEL_ERROR);
    log_warn(TAGS(), "hidden");
    log_close();
    assert_true(log_holds(f, "DEBUG test: shown"));
    assert_false(log_holds(f, "hidden"));
}

static void the_file_has_mode_0640_whatever_the_umask(void **state)
{
    struct fixture *f = *state;
    mode_t previous = umask(077);
    struct stat status;

    open_log(f->path, -1, 0, 1);
    umask(previous);
    assert_int_equal(stat(f->path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0640);
}

static void a_file_that_cannot_be_opened_is_an_error(void **state)
{
    struct fixture *f = *state;
    struct error err;

    assert_fails(log_open(&(struct log_options){ .fd = 1, .path = f->folder }, &err), f->folder);
}

static void a_line_left_unfinished_by_a_crash_is_ended(void **state)
{
    struct fixture *f = *state;
    struct error err;

    assert_ok(fs_write(f->path, "half", 4, 0640, &err));
    open_log(f->path, -1, 0, 1);
    log_relay("whole", 5);
    log_close();
    assert_string_equal(read_log(f, ""), "half\nwhole\n");
}

static void rotation_keeps_the_newest_lines_in_order(void **state)
{
    static const char *const oldest_first[] = { ".2", ".1", "" };
    struct fixture *f = *state;

    open_log(f->path, -1, 1000, 3);
    for (int i = 0; i < 200; i++)
        log_info(TAGS(), "%d", i);
    log_close();

    assert_null(read_log(f, ".3"));
    long next = strtol(strstr(read_log(f, ".2"), "test: ") + 6, NULL, 10);
    for (size_t i = 0; i < ARRAY_SIZE(oldest_first); i++) {
        next = assert_lines_add_up(read_log(f, oldest_first[i]), next);
        assert_in_range(f->text.length, 1, 1000);
    }
    assert_int_equal(next, 200);
}

static void a_count_of_one_keeps_no_rotated_file(void **state)
{
    struct fixture *f = *state;

    open_log(f->path, -1, 8, 1);
    log_relay("first", 5);
    log_relay("second, and longer than a file", 30);
    log_close();
    assert_null(read_log(f, ".1"));
    assert_string_equal(read_log(f, ""), "second, and longer than a file\n");
}

static void a_removed_file_comes_back(void **state)
{
    struct fixture *f = *state;

    open_log(f->path, -1, 0, 1);
    assert_int_equal(unlink(f->path), 0);
    log_relay("again", 5);
    log_close();
    assert_string_equal(read_log(f, ""), "again\n");
}

static void *write_lines(UNUSED void *arg)
{
    for (int i = 0; i < LINES_PER_WRITER; i++)
        log_info(TAGS(), "%0*d|", i % 300, i);
    return NULL;
}

/* A socket of packets shows where each write begins and ends. */
static void every_write_holds_whole_lines_from_any_thread(UNUSED void **state)
{
    pthread_t writers[WRITER_COUNT];
    struct error err;
    int pair[2], lines = 0;

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
    open_log(NULL, pair[1], 0, 1);
    for (int i = 0; i < WRITER_COUNT; i++)
        assert_ok(thread_start(&writers[i], "writer", write_lines, NULL, &err));
    while (lines < WRITER_COUNT * LINES_PER_WRITER) {
        char packet[LOG_LINE_MAX_BYTES + 1] = "";
        const char *line = packet;

        assert_int_equal(poll(&(struct pollfd){ pair[0], POLLIN }, 1, TEST_PATIENCE_MS), 1);
        assert_true(read(pair[0], packet, sizeof packet - 1) > 0);
        for (const char *end; (end = strstr(line, "|\n")); line = end + 2, lines++)
            assert_memory_equal(line + 23, "Z INFO  test: ", 14);
        assert_string_equal(line, "");
    }
    for (int i = 0; i < WRITER_COUNT; i++)
        pthread_join(writers[i], NULL);
    log_close();
    close(pair[0]);
    close(pair[1]);
}

static void *close_log_and_fd(void *fd)
{
    log_close();
    close(*(int *)fd);
    return NULL;
}

static void a_stalled_stdout_loses_lines_and_is_told_how_many(void **state)
{
    static const int pipe_flags[] = { 0, O_NONBLOCK };
    struct fixture *f = *state;
    int count = 3 * LOG_QUEUE_MAX_BYTES / 4000, ends[2];
    pthread_t closer;
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(pipe_flags); i++) {
        assert_int_equal(pipe(ends), 0);
        fcntl(ends[1], F_SETFL, pipe_flags[i]);
        open_log(NULL, ends[1], 0, 1);
        for (int line = 0; line < count; line++)
            log_info(TAGS(), "%-4000d", line);

        buf_clear(&f->text);
        assert_ok(thread_start(&closer, "closer", close_log_and_fd, &ends[1], &err));
        assert_ok(fd_read_rest(ends[0], "pipe", SIZE_MAX, &f->text, &err));
        pthread_join(closer, NULL);
        close(ends[0]);
        assert_non_null(strstr(buf_text(&f->text), "WARN  log: dropped "));
        assert_int_equal(assert_lines_add_up(buf_text(&f->text), 0), count);
    }
}

static void a_stalled_stdout_holds_up_neither_the_file_nor_closing(void **state)
{
    struct fixture *f = *state;
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    assert_true(fcntl(ends[1], F_SETPIPE_SZ, 4096) > 0);
    open_log(f->path, ends[1], 0, 1);
    for (int i = 0; i < 100; i++)
        log_info(TAGS(), "%-4000d", i);
    run_until(f->loop, log_holds(f, "test: 99 "));
    log_close();
    close(ends[0]);
    close(ends[1]);
    assert_int_equal(assert_lines_add_up(read_log(f, ""), 0), 100);
}

static void a_closed_stdout_costs_the_file_nothing(void **state)
{
    struct fixture *f = *state;
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    open_log(f->path, ends[1], 0, 1);
    for (int i = 0; i < 100; i++)
        log_info(TAGS(), "%d", i);
    log_close();
    close(ends[1]);
    assert_int_equal(assert_lines_add_up(read_log(f, ""), 0), 100);
}

/* A limit on file sizes stands in for the disk: it too takes part of a write and then refuses. */
static void a_full_disk_leaves_no_half_line_and_the_loss_is_reported(void **state)
{
    struct fixture *f = *state;
    struct rlimit usual;

    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1000, usual.rlim_max }), 0);
    open_log(f->path, -1, 0, 1);
    log_info(TAGS(), "%-5000d", 0);
    log_close();
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);

    assert_true(log_holds(f, "dropped 1 line that"));
    assert_int_equal(assert_lines_add_up(read_log(f, ""), 0), 1);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(both_destinations_get_the_same_lines),
        CASE(the_level_can_change_while_the_log_is_open),
        CASE(the_file_has_mode_0640_whatever_the_umask),
        CASE(a_file_that_cannot_be_opened_is_an_error),
        CASE(a_line_left_unfinished_by_a_crash_is_ended),
        CASE(rotation_keeps_the_newest_lines_in_order),
        CASE(a_count_of_one_keeps_no_rotated_file),
        CASE(a_removed_file_comes_back),
        CASE(every_write_holds_whole_lines_from_any_thread),
        CASE(a_stalled_stdout_loses_lines_and_is_told_how_many),
        CASE(a_stalled_stdout_holds_up_neither_the_file_nor_closing),
        CASE(a_closed_stdout_costs_the_file_nothing),
        CASE(a_full_disk_leaves_no_half_line_and_the_loss_is_reported),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
