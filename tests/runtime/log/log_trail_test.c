#include "runtime/log/log_trail.h"

#include <pthread.h>
#include <stdio.h>

#include "runtime/base/alloc.h"
#include "runtime/log/log_output.h"
#include "tests/support/test.h"

#define LINE_BYTES 8
#define RACE_LINES 3000

struct scene {
    char *folder, *path;
    struct log_output *output;
    struct log_trail trail;
    int written;
};

static struct scene scene_new(int lines_per_file, int file_count)
{
    struct scene scene = { test_folder() };
    struct error err;

    scene.path = xasprintf("%s/log", scene.folder);
    scene.trail = LOG_TRAIL_INIT(scene.path, 0);
    assert_ok(log_output_for_file(scene.path, (int64_t)lines_per_file * LINE_BYTES, file_count,
                                  &scene.output, &err));
    return scene;
}

static void scene_release(struct scene *scene)
{
    log_trail_release(&scene->trail);
    log_output_free(scene->output);
    free(scene->path);
    test_folder_release(&scene->folder);
}

static void write_lines(struct scene *scene, int count)
{
    for (; count > 0; count--) {
        char line[16];

        snprintf(line, sizeof line, "%07d\n", scene->written++);
        log_output_write(scene->output, line, LINE_BYTES);
    }
}

/* -1 if there is none yet. */
static long read_number(struct scene *scene)
{
    const char *line;
    size_t length;
    struct error err;
    int result = log_trail_next(&scene->trail, &line, &length, &err);

    assert_ok(result);
    if (result == 0)
        return -1;
    assert_int_equal(length, LINE_BYTES - 1);
    return strtol(line, NULL, 10);
}

static void a_reader_that_lags_gets_every_line_once(UNUSED void **state)
{
    AUTO(scene_release) struct scene scene = scene_new(3, 1000);
    uint64_t seed = 1;
    int next = 0;

    for (int round = 0; round < 60; round++) {
        write_lines(&scene, (int)test_random(&seed, 10));
        for (uint32_t count = test_random(&seed, 12); count > 0; count--)
            assert_int_equal(read_number(&scene), next < scene.written ? next++ : -1);
    }
    assert_false(scene.trail.has_gap);
}

static void *write_all(void *scene)
{
    write_lines(scene, RACE_LINES);
    return NULL;
}

static void so_does_one_that_races_with_rotation(UNUSED void **state)
{
    AUTO(scene_release) struct scene scene = scene_new(25, 1000);
    int64_t end_ms = clock_monotonic_ms() + TEST_PATIENCE_MS;
    long next = 0, number = -1;
    pthread_t writer;

    assert_int_equal(read_number(&scene), -1);
    assert_int_equal(pthread_create(&writer, NULL, write_all, &scene), 0);
    while (next < RACE_LINES && clock_monotonic_ms() < end_ms &&
           ((number = read_number(&scene)) < 0 || number == next))
        next += number == next;
    pthread_join(writer, NULL);
    assert_int_equal(next, RACE_LINES);
    assert_false(scene.trail.has_gap);
}

static void one_that_is_left_behind_is_told_and_goes_on_from_the_oldest(UNUSED void **state)
{
    AUTO(scene_release) struct scene scene = scene_new(1, 2);

    write_lines(&scene, 1);
    assert_int_equal(read_number(&scene), 0);
    write_lines(&scene, 9);
    assert_int_equal(read_number(&scene), 8);
    assert_true(scene.trail.has_gap);
    assert_int_equal(read_number(&scene), 9);
}

static void a_file_that_is_emptied_or_removed_is_followed(UNUSED void **state)
{
    AUTO(scene_release) struct scene scene = scene_new(100, 2);

    write_lines(&scene, 2);
    assert_int_equal(read_number(&scene), 0);
    assert_int_equal(read_number(&scene), 1);
    assert_int_equal(truncate(scene.path, 0), 0);
    write_lines(&scene, 1);
    assert_int_equal(read_number(&scene), 2);
    assert_int_equal(unlink(scene.path), 0);
    assert_int_equal(read_number(&scene), -1);
    write_lines(&scene, 1);
    assert_int_equal(read_number(&scene), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reader_that_lags_gets_every_line_once),
        cmocka_unit_test(so_does_one_that_races_with_rotation),
        cmocka_unit_test(one_that_is_left_behind_is_told_and_goes_on_from_the_oldest),
        cmocka_unit_test(a_file_that_is_emptied_or_removed_is_followed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
