#include "runtime/base/fs.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "tests/support/test.h"

/* Each case works in an empty folder. */
static int set_up(void **state)
{
    *state = test_folder();
    return chdir(*state);
}

static int tear_down(void **state)
{
    AUTO(test_folder_release) char *folder = *state;

    return chdir("/");
}

static int count_entries(const char *path)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, NULL);

    assert_true(count >= 2);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count - 2;
}

static void assert_file(const char *path, const char *expected)
{
    AUTO(buf_release) struct buf text = { 0 };
    struct error err;

    assert_ok(fs_read(path, SIZE_MAX, &text, &err));
    assert_string_equal(buf_text(&text), expected);
}

static void writing_replaces_the_content_and_the_mode(UNUSED void **state)
{
    struct stat status;
    struct error err;

    assert_ok(fs_write("key", "a longer text", 13, 0644, &err));
    assert_ok(fs_write("key", "new", 3, 0600, &err));
    assert_file("key", "new");
    assert_int_equal(stat("key", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_int_equal(count_entries("."), 1);
}

static void reading_tells_a_missing_file_from_a_large_one(UNUSED void **state)
{
    static const char zeroes[32768];
    AUTO(buf_release) struct buf bytes = { 0 };
    struct error err;

    assert_fails(fs_read("a", 1, &bytes, &err), "open a: No such file");
    assert_int_equal(err.code, ERROR_NOT_FOUND);
    assert_ok(fs_write("a", zeroes, sizeof zeroes, 0600, &err));
    assert_ok(fs_read("a", sizeof zeroes, &bytes, &err));
    assert_int_equal(bytes.length, sizeof zeroes);
    assert_fails(fs_read("a", sizeof zeroes - 1, &bytes, &err), "a is larger than 32767 bytes");
    assert_int_equal(err.code, ERROR_LIMIT);
    assert_fails(fs_read(".", 1, &bytes, &err), "Is a directory");
}

static void a_new_file_appears_only_when_committed(UNUSED void **state)
{
    struct error err;

    for (int commit = 0; commit < 2; commit++) {
        struct new_file file = NEW_FILE_INIT;

        assert_ok(new_file_open(&file, "out", 0600, &err));
        assert_int_equal(fd_write_all(file.fd, "rows", 4), 0);
        assert_int_equal(access("out", F_OK), -1);
        if (commit)
            assert_ok(new_file_commit(&file, &err));
        new_file_release(&file);
        assert_int_equal(count_entries("."), commit);
    }
    assert_file("out", "rows");
}

static void a_failed_write_leaves_nothing_behind(UNUSED void **state)
{
    struct error err;

    assert_fails(fs_write("no/file", "a", 1, 0600, &err), "create no/file");
    assert_int_equal(mkdir("taken", 0700), 0);
    assert_fails(fs_write("taken", "a", 1, 0600, &err), "create taken");
    assert_int_equal(count_entries("."), 1);
}

static void folders_are_made_with_their_parents_or_not_at_all(UNUSED void **state)
{
    char too_long[NAME_MAX + 16];
    struct error err;

    assert_ok(fs_make_folders("a//b/c/", 0700, &err));
    assert_ok(fs_make_folders("a/b", 0700, &err));
    assert_int_equal(count_entries("a/b"), 1);

    snprintf(too_long, sizeof too_long, "a/x/y/%0*d", NAME_MAX + 1, 0);
    assert_fails(fs_make_folders(too_long, 0700, &err), "File name too long");
    assert_int_equal(count_entries("a"), 1);
    assert_ok(fs_write("file", "", 0, 0600, &err));
    assert_fails(fs_make_folders("file/x", 0700, &err), "create folder file: Not a directory");
}

static void removing_a_tree_follows_no_link(UNUSED void **state)
{
    struct error err;

    assert_ok(fs_make_folders("tree/branch", 0700, &err));
    assert_ok(fs_make_folders("outside", 0700, &err));
    assert_ok(fs_write("outside/kept", "kept", 4, 0600, &err));
    assert_int_equal(symlink("../../outside", "tree/branch/link"), 0);
    assert_ok(fs_remove_tree("tree", &err));
    assert_ok(fs_remove_tree("tree", &err));
    assert_int_equal(count_entries("."), 1);
    assert_file("outside/kept", "kept");
}

static void removing_a_tree_copes_with_any_depth(UNUSED void **state)
{
    AUTO(fd_release) int folder = open(".", O_RDONLY);
    struct error err;

    for (int depth = 0; depth < 3000; depth++) {
        AUTO(fd_release) int parent = fd_move(&folder);

        assert_int_equal(mkdirat(parent, "deep", 0700), 0);
        folder = openat(parent, "deep", O_RDONLY);
        assert_int_equal(symlinkat("..", folder, "link"), 0);
    }
    assert_ok(fs_remove_tree("deep", &err));
    assert_int_equal(count_entries("."), 0);
}

static void removing_a_tree_copes_with_locked_folders(UNUSED void **state)
{
    const uid_t ordinary_user = 65534;
    uid_t user = geteuid();
    struct error err;

    /* Modes do not stop root. */
    assert_int_equal(chmod(".", 0777), 0);
    assert_true(user != 0 || seteuid(ordinary_user) == 0);
    assert_ok(fs_make_folders("a/b/c/d", 0700, &err));
    assert_int_equal(chmod("a/b/c", 0400) | chmod("a/b", 0) | chmod("a", 0500), 0);

    int result = fs_remove_tree("a", &err);
    assert_int_equal(seteuid(user), 0);
    assert_ok(result);
    assert_int_equal(count_entries("."), 0);
}

static void reading_a_descriptor_stops_at_the_length_or_the_end(UNUSED void **state)
{
    char bytes[8];
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    assert_int_equal(fd_write_all(ends[1], "abcde", 5), 0);
    close(ends[1]);
    assert_int_equal(fd_read_all(ends[0], bytes, 2), 2);
    assert_int_equal(fd_read_all(ends[0], bytes + 2, 6), 3);
    assert_memory_equal(bytes, "abcde", 5);
    assert_int_equal(fd_write_all(ends[0], "a", 1), -1);
    close(ends[0]);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(writing_replaces_the_content_and_the_mode),
        CASE(reading_tells_a_missing_file_from_a_large_one),
        CASE(a_new_file_appears_only_when_committed),
        CASE(a_failed_write_leaves_nothing_behind),
        CASE(folders_are_made_with_their_parents_or_not_at_all),
        CASE(removing_a_tree_follows_no_link),
        CASE(removing_a_tree_copes_with_any_depth),
        CASE(removing_a_tree_copes_with_locked_folders),
        CASE(reading_a_descriptor_stops_at_the_length_or_the_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
