#include "runtime/csv/columns.h"
#include "runtime/csv/table_scan.h"

#include <sys/mman.h>

#include "runtime/base/fs.h"
#include "runtime/base/secret.h"
#include "runtime/csv/row.h"
#include "tests/support/test.h"

static int scan(const char *text, json_t **out, struct error *err)
{
    AUTO(fd_release) int fd = memfd_create("table", MFD_CLOEXEC);

    assert_int_equal(fd_write_all(fd, text, strlen(text)), 0);

    int result = table_scan(fd, "members", out, err);
    assert_int_equal(lseek(fd, 0, SEEK_CUR), strlen(text));
    return result;
}

static void a_scan_describes_the_file(UNUSED void **state)
{
    static const char text[] = "\xef\xbb\xbfid;name\r\n1;\"a\r\nb\"\r\n;\r\n2;c\r\n\r\n";
    AUTO(json_release) json_t *got = NULL;
    AUTO(json_release)
    json_t *expected = test_json(
        "{'columns': ['id', 'name'], 'rows': 2, 'bytes': %zu, 'sha256': '%s', 'delimiter': ';',"
        " 'encoding': 'UTF-8'}",
        strlen(text), hex_sha256(text, strlen(text)).text);
    struct error err;

    assert_ok(scan(text, &got, &err));
    assert_true(json_equal(got, expected));
}

static void a_scan_checks_the_last_row_too(UNUSED void **state)
{
    AUTO(buf_release) struct buf text = { 0 };
    AUTO(json_release) json_t *got = NULL;
    struct error err;

    for (int i = 0; i < 50000; i++)
        buf_append_text(&text, "a,b\n");
    assert_ok(scan(buf_text(&text), &got, &err));
    assert_string_equal(json_get_text(got, "sha256"),
                        hex_sha256(buf_data(&text), text.length).text);

    json_release(&got);
    buf_append_text(&text, "a");
    assert_fails(scan(buf_text(&text), &got, &err), "members: line 50001 has 1 cell");
    assert_null(got);
}

static void the_largest_header_stays_under_half_a_mebibyte_of_json(UNUSED void **state)
{
    AUTO(buf_release) struct buf text = { 0 };
    AUTO(json_release) json_t *got = NULL;
    struct error err;

    for (int column = 0; column < CSV_MAX_COLUMNS; column++) {
        for (int i = 1; i < CSV_HEADER_MAX_BYTES / CSV_MAX_COLUMNS; i++)
            buf_append_text(&text, "\\");
        buf_append_text(&text, column + 1 < CSV_MAX_COLUMNS ? "," : "\n");
    }
    assert_ok(scan(buf_text(&text), &got, &err));
    buf_clear(&text);
    json_append(&text, got);
    assert_in_range(text.length, CSV_HEADER_MAX_BYTES, 512 << 10);
}

static void a_column_is_found_by_what_the_user_means(UNUSED void **state)
{
    static const struct {
        const char *columns, *wanted;
        size_t position;
    } cases[] = {
        { "['ID', 'id', ' id']", "id", 1 },
        { "['name', ' User Id ']", "user id", 1 },
        { "['name', 'id']", " ID ", 1 },
        { "['a', 'a', 'NUMÉRO']", "nume\u0301ro", 2 },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(json_release) json_t *columns = test_json("%s", cases[i].columns);
        size_t position = SIZE_MAX;
        struct error err;

        assert_ok(table_find_column(columns, cases[i].wanted, &position, &err));
        assert_int_equal(position, cases[i].position);
    }
}

static void a_missing_or_doubtful_column_is_explained(UNUSED void **state)
{
    static const struct {
        const char *columns, *wanted, *part;
        enum error_code code;
    } cases[] = {
        { "['a', 'b\\n']", "id", "no column \"id\"; the columns are \"a\", \"b\\n\"",
          ERROR_NOT_FOUND },
        { "['email']", "e-mail", "did you mean \"email\"?", ERROR_NOT_FOUND },
        { "['a']", "\xff", "no column \"\\xff\"", ERROR_NOT_FOUND },
        { "['id', 'x', 'id']", "id", "columns 1 and 3 both match \"id\"", ERROR_INVALID },
        { "['ID', 'Id']", "id", "columns 1 and 2 both match", ERROR_INVALID },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(json_release) json_t *columns = test_json("%s", cases[i].columns);
        size_t position;
        struct error err;

        assert_fails(table_find_column(columns, cases[i].wanted, &position, &err), cases[i].part);
        assert_int_equal(err.code, cases[i].code);
    }
}

static void a_long_list_of_columns_is_cut_short(UNUSED void **state)
{
    AUTO(json_release) json_t *columns = json_array();
    size_t position;
    struct error err;

    for (int i = 0; i < 1000; i++)
        json_array_append_new(
            columns,
            json_sprintf("列列列列列列列列列列列列列列列列列列列列列列列列列列列列 %d", i));
    assert_fails(table_find_column(columns, "id", &position, &err), "列...\" and 995 more");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scan_describes_the_file),
        cmocka_unit_test(a_scan_checks_the_last_row_too),
        cmocka_unit_test(the_largest_header_stays_under_half_a_mebibyte_of_json),
        cmocka_unit_test(a_column_is_found_by_what_the_user_means),
        cmocka_unit_test(a_missing_or_doubtful_column_is_explained),
        cmocka_unit_test(a_long_list_of_columns_is_cut_short),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
