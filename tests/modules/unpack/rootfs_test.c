#include "modules/unpack/rootfs.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "modules/unpack/tree.h"
#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "tests/support/archives.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

#define MAX_BYTES (8 << 20)

/* Layers are scripts with "|" between them. The result is FOLDER/root. */
static int flatten(const char *folder, const char *layers, int64_t *out_bytes, struct error *err)
{
    AUTO(fd_release) int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(memory_release) char *copy = xstrdup(layers);
    AUTO(rootfs_release) struct rootfs *rootfs = NULL;
    struct quota files = { "the files take up", MAX_BYTES, .disk_fd = folder_fd };
    struct quota inflated = { "the layers expand to", INT64_MAX, .disk_fd = -1 };

    assert_int_equal(rootfs_new(folder_fd, &files, &rootfs, err), 0);
    for (char *rest = copy, *script; (script = strsep(&rest, "|"));) {
        AUTO(buf_release) struct buf bytes = tar_of(script);
        AUTO(fd_release) int fd = fd_of(&bytes);
        AUTO(tar_release) struct tar *layer = NULL;

        if (tar_open(&(struct tar_source){ fd, INT64_MAX, &inflated }, &layer, err) < 0 ||
            rootfs_add_layer(rootfs, layer, err) < 0)
            return -1;
    }
    return rootfs_finish(rootfs, "root", out_bytes, err);
}

static void expect_files(const char *layers, const char *expected)
{
    AUTO(test_folder_release) char *folder = test_folder();
    AUTO(memory_release) char *root = xasprintf("%s/root", folder);
    struct error err;
    int64_t bytes;

    if (flatten(folder, layers, &bytes, &err) < 0)
        fail_msg("%s: %s", layers, err.message);

    AUTO(memory_release) char *found = script_of(root);
    if (!text_equal(found, expected))
        fail_msg("%s\n  gave %s\n  not  %s", layers, found, expected);
    assert_false(has_file(folder, "pool"));
}

static void expect_refusal(const char *layers, const char *reason)
{
    AUTO(test_folder_release) char *folder = test_folder();
    struct error err;
    int64_t bytes;

    if (flatten(folder, layers, &bytes, &err) == 0)
        fail_msg("%.200s was accepted", layers);
    assert_contains(err.message, reason);
}

static void layers_stack(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "", "" },
        { "./ / ./a=1 b//./c=2", "a=1 b/ b/c=2" },
        { "a=1 a=2", "a=2" },
        { "a/ a/x=1|a/ a/y=2", "a/ a/x=1 a/y=2" },
        { "a/ a/x=1|a=2", "a=2" },
        { "a=1|a/ a/x=2", "a/ a/x=2" },
        { "a=1 l>a|l=2", "a=1 l=2" },
        { "d/ l>d|l/ l/x=1", "d/ l/ l/x=1" },
        { "a=1 b&a|a=2", "a=2 b=1" },
        { "a=1|b&./a .wh.a", "b=1" },
        { "a=1 a&a", "a=1" },
        { "l>/etc/shadow h&l", "h>/etc/shadow l>/etc/shadow" },
        { "usr/lib/ lib>usr/lib|lib/x=1", "lib>usr/lib usr/ usr/lib/ usr/lib/x=1" },
        { "run/ var/run>/run|var/run/d/x=1", "run/ run/d/ run/d/x=1 var/ var/run>/run" },
        { "run/ var/run>../run|var/run/x=1", "run/ run/x=1 var/ var/run>../run" },
        { "big*4000000", "big*4000000" },
        { "caf\xc3\xa9=1 \xff=2", "caf\xc3\xa9=1 \xff=2" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        expect_files(cases[i][0], cases[i][1]);
}

static void whiteouts_hide_only_lower_layers(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "a=1 b=2|.wh.a", "b=2" },
        { "d/e/x=1|.wh.d", "" },
        { "a=1|.wh.a|a=3", "a=3" },
        { "a=1|a=2 .wh.a", "a=2" },
        { "|.wh.missing no/.wh.such", "" },
        { "d/x=1|d/ d/.wh..wh..opq d/y=2", "d/ d/y=2" },
        { "d/x=1 d/e/x=1|d/ d/e/y=2 d/.wh..wh..opq", "d/ d/e/ d/e/y=2" },
        { "a=1|.wh..wh..opq b=2", "b=2" },
        { "d/x=1 l>d|.wh.l", "d/ d/x=1" },
        { "d/x=1 e/x=2|d>e d/.wh.x", "d>e e/ e/x=2" },
        { ".wh..wh.plnk/ .wh..wh.plnk/1=1", "" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        expect_files(cases[i][0], cases[i][1]);
}

static void privileges_are_dropped_and_the_owner_is_not_locked_out(UNUSED void **state)
{
    expect_files("6755:a=1 2775:d/ 1777:tmp/", "755:a=1 775:d/ 1777:tmp/");
    expect_files("null=1|null! sda! h&sda", "");
    expect_files("0:d/ 0:d/x=1 11:y=2|d/z=3", "700:d/ 600:d/x=1 d/z=3 711:y=2");
}

static void hard_links_share_a_file_that_keeps_its_time(UNUSED void **state)
{
    AUTO(test_folder_release) char *folder = test_folder();
    AUTO(memory_release) char *path = xasprintf("%s/root/b", folder);
    struct stat status;
    struct error err;
    int64_t bytes;

    assert_ok(flatten(folder, "a=123 b&a gone=12345|.wh.gone", &bytes, &err));
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_nlink, 2);
    assert_int_equal(status.st_mtime, 1000000000);
    assert_int_equal(bytes, 3);
}

static void entries_that_escape_are_refused_and_touch_nothing(UNUSED void **state)
{
    /* A % stands for a folder outside. */
    static const char *const cases[][2] = {
        { "../x=1", "entry \"../x\": has \"..\"" },
        { "a/ a/../../x=1", "has \"..\"" },
        { "/..%/x=1", "has \"..\"" },
        { "/..%/.wh.kept", "has \"..\"" },
        { "l>% l/x=1", "which is no folder in the image" },
        { "l>%|l/kept=1", "which is no folder in the image" },
        { "l>.. l/x=1", "escapes the root through a symbolic link" },
        { "a/l>../../../../..%|a/l/.wh.kept", "escapes the root through a symbolic link" },
        { "h&%/kept", "is no file in the image" },
        { "h&../../../..%/kept", "has \"..\"" },
        { "l>% h&l/kept", "hard link to \"l/kept\": is no file in the image" },
        { "d/ h&d", "is no file in the image" },
        { "d/.wh...", "is a whiteout of nothing" },
        { ".wh.", "is a whiteout of nothing" },
        { ".>%", "would replace the root" },
        { "a>b b>a a/x=1", "more than 40 symbolic links" },
        { "a=1 a/x=1", "leads through \"a\", which is not a folder" },
    };
    AUTO(test_folder_release) char *outside = test_folder();

    put_file(outside, "kept", "secret");

    AUTO(memory_release) char *before = script_of(outside);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const char *script = cases[i][0], *mark = strchrnul(script, '%');
        AUTO(memory_release)
        char *layers = xasprintf("%.*s%s%s", (int)(mark - script), script, *mark ? outside : "",
                                 *mark ? mark + 1 : "");

        expect_refusal(layers, cases[i][1]);

        AUTO(memory_release) char *after = script_of(outside);
        assert_string_equal(after, before);
    }
}

static void absolute_names_start_at_the_root_of_the_image(UNUSED void **state)
{
    AUTO(test_folder_release) char *folder = test_folder();
    AUTO(test_folder_release) char *outside = test_folder();
    AUTO(memory_release) char *layers = xasprintf("%s/x=1|%s/.wh.kept", outside, outside);
    AUTO(memory_release) char *inside = xasprintf("%s/root%s", folder, outside);
    struct error err;
    int64_t bytes;

    expect_files("/app/ /app/a=1 //app/b=2 /h&/app/a|/app/.wh.b", "app/ app/a=1 h=1");
    put_file(outside, "kept", "secret");
    assert_ok(flatten(folder, layers, &bytes, &err));
    assert_true(has_file(inside, "x") && has_file(outside, "kept"));
    assert_false(has_file(outside, "x"));
}

static void what_grows_past_a_limit_is_refused(UNUSED void **state)
{
    AUTO(buf_release) struct buf deep = { 0 }, many = { 0 };
    AUTO(memory_release) char *wide = xasprintf("%0256d", 0);

    for (int i = 0; i <= TREE_MAX_DEPTH; i++)
        buf_append_text(&deep, "d/");
    for (int i = 0; i <= MAX_BYTES / ROOTFS_ENTRY_BYTES; i++)
        buf_printf(&many, "%d/ ", i);
    expect_refusal(buf_text(&deep), "more than 128 folders deep");
    expect_refusal(buf_text(&many), "the files take up more than 8Mi");
    expect_refusal(wide, "a name longer than 255 bytes");
    expect_refusal("a*5000000|a*5000000", "entry \"a\": the files take up more than 8Mi");
}

static void entries_are_counted_even_if_they_leave_nothing(UNUSED void **state)
{
    AUTO(tree_release) struct tree tree;
    struct entry entry = { ENTRY_FILE, ".wh.a" };
    struct error err;

    tree_init(&tree);
    tree_begin_layer(&tree);
    for (int i = 0; i < TREE_MAX_ENTRIES; i++)
        assert_ok(tree_apply(&tree, &entry, 0, &err));
    assert_fails(tree_apply(&tree, &entry, 0, &err), "more than 2000000 entries");
}

/*
 * The model is the OCI rule taken literally, on a flat list of every path of up to three letters:
 * first all of a layer's whiteouts, then its entries.
 */
static const char *const paths[] = { "a", "a/a", "a/a/a", "a/a/b", "a/b", "a/b/a", "a/b/b",
                                     "b", "b/a", "b/a/a", "b/a/b", "b/b", "b/b/a", "b/b/b" };
#define PATH_COUNT ARRAY_SIZE(paths)

enum {
    ABSENT,
    FOLDER /* anything above it is a file with that content */
};

static bool is_below(size_t inner, size_t outer)
{
    return inner != outer && text_starts_with(paths[inner], paths[outer]);
}

static void clear_below(uint32_t *files, size_t outer)
{
    for (size_t i = 0; i < PATH_COUNT; i++)
        if (is_below(i, outer))
            files[i] = ABSENT;
}

static void append_entry(struct buf *script, size_t at, uint32_t value)
{
    buf_printf(script, value == FOLDER ? " %s/" : " %s=%u", paths[at], value);
}

/* As builders do, it gives each entry's folders. Its whiteouts come anywhere. */
static void add_random_layer(uint64_t *seed, uint32_t *files, struct buf *script)
{
    uint32_t added[PATH_COUNT] = { ABSENT };

    for (size_t at = 0; at < PATH_COUNT; at++) {
        size_t hidden = test_random(seed, PATH_COUNT);
        int folder_length = (int)strlen(paths[hidden]) - 1;
        uint32_t choice = test_random(seed, 12);
        bool has_folder = true;

        if (choice == 0) {
            buf_printf(script, " %.*s.wh.%s", folder_length, paths[hidden],
                       paths[hidden] + folder_length);
            files[hidden] = ABSENT;
        } else if (choice == 1) {
            buf_printf(script, " %s/.wh..wh..opq", paths[hidden]);
        }
        if (choice <= 1)
            clear_below(files, hidden);
        for (size_t outer = 0; outer < at; outer++)
            has_folder &= !is_below(at, outer) || added[outer] == FOLDER;
        if (has_folder && test_random(seed, 3)) {
            added[at] = test_random(seed, 4) ? FOLDER : FOLDER + 1 + test_random(seed, 1000);
            append_entry(script, at, added[at]);
        }
    }
    for (size_t at = 0; at < PATH_COUNT; at++) {
        if (added[at] > FOLDER)
            clear_below(files, at);
        if (added[at])
            files[at] = added[at];
    }
    buf_append_text(script, "|");
}

static void random_layers_match_the_model(UNUSED void **state)
{
    uint64_t seed = 4;

    for (int round = 0; round < 400; round++) {
        AUTO(buf_release) struct buf layers = { 0 }, expected = { 0 };
        uint32_t files[PATH_COUNT] = { ABSENT };

        for (uint32_t count = 1 + test_random(&seed, 5); count; count--)
            add_random_layer(&seed, files, &layers);
        for (size_t at = 0; at < PATH_COUNT; at++)
            if (files[at])
                append_entry(&expected, at, files[at]);
        buf_consume(&expected, MIN(expected.length, 1));
        expect_files(buf_text(&layers), buf_text(&expected));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layers_stack),
        cmocka_unit_test(whiteouts_hide_only_lower_layers),
        cmocka_unit_test(privileges_are_dropped_and_the_owner_is_not_locked_out),
        cmocka_unit_test(hard_links_share_a_file_that_keeps_its_time),
        cmocka_unit_test(entries_that_escape_are_refused_and_touch_nothing),
        cmocka_unit_test(absolute_names_start_at_the_root_of_the_image),
        cmocka_unit_test(what_grows_past_a_limit_is_refused),
        cmocka_unit_test(entries_are_counted_even_if_they_leave_nothing),
        cmocka_unit_test(random_layers_match_the_model),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
