#include "runtime/csv/reader.h"

#include <sys/mman.h>
#include <utf8proc.h>

#include "runtime/base/fs.h"
#include "runtime/csv/source.h"
#include "tests/support/test.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static void render_row(struct buf *out, const struct csv_row *row)
{
    for (size_t i = 0; i < row->count; i++) {
        buf_append_text(out, "[");
        buf_append(out, row->cells[i].text, row->cells[i].length);
        buf_append_text(out, "]");
    }
    buf_append_text(out, "/");
}

/* Renders a file as "[a][b]/[1][2]/". */
static int render(const void *bytes, size_t length, struct buf *out, struct error *err)
{
    AUTO(fd_release) int fd = memfd_create("table", MFD_CLOEXEC);
    AUTO(csv_reader_release) struct csv_reader *reader = NULL;
    struct csv_row row;
    int result;

    assert_int_equal(fd_write_all(fd, bytes, length), 0);
    buf_clear(out);
    if (csv_reader_open(fd, "t.csv", &reader, err) < 0)
        return -1;
    render_row(out, csv_reader_header(reader));
    while ((result = csv_reader_next(reader, &row, err)) > 0)
        render_row(out, &row);
    return result;
}

static void assert_reads_as(const void *bytes, size_t length, const char *expected)
{
    AUTO(buf_release) struct buf got = { 0 };
    struct error err;

    assert_ok(render(bytes, length, &got, &err));
    assert_string_equal(buf_text(&got), expected);
}

static void assert_refused(const void *bytes, size_t length, enum error_code code, const char *part)
{
    AUTO(buf_release) struct buf got = { 0 };
    struct error err = { 0 };

    assert_fails(render(bytes, length, &got, &err), part);
    assert_int_equal(err.code, code);
    assert_contains(err.message, "t.csv: ");
    assert_null(strstr(err.message, "secret"));
}

static void repeat(struct buf *out, const char *text, size_t times)
{
    for (size_t i = 0; i < times; i++)
        buf_append_text(out, text);
}

static void append_unit(struct buf *out, int32_t unit, bool big_endian)
{
    buf_append_uint(out, big_endian ? (uint16_t)unit : __builtin_bswap16((uint16_t)unit), 2);
}

static void encode(struct buf *out, const char *text, enum csv_encoding encoding)
{
    bool big_endian = encoding == CSV_UTF16BE;
    int32_t c;

    if (encoding == CSV_UTF8) {
        buf_append_text(out, text);
        return;
    }
    append_unit(out, 0xfeff, big_endian);
    while (*text) {
        text += utf8proc_iterate((const uint8_t *)text, -1, &c);
        if (c > 0xffff)
            append_unit(out, 0xd800 + ((c - 0x10000) >> 10), big_endian);
        append_unit(out, c > 0xffff ? 0xdc00 + (c & 0x3ff) : c, big_endian);
    }
}

static void everyday_forms_read_like_the_clean_file(UNUSED void **state)
{
    static const char *const forms[] = {
        "id,name\n1,Zoë\n2,李😀\n",
        "id,name\n1,Zoë\n2,李😀",
        "id,name\r\n1,Zoë\r\n2,李😀\r\n",
        "id,name\r1,Zoë\r2,李😀\r",
        "id,name\r\r\n1,Zoë\n2,李😀\r",
        "\n\nid,name\n\n1,Zoë\n \t\n2,李😀\n\n",
        ",\nid,name\n,,,\n1,Zoë\n , \n2,李😀\n,",
        "\"id\",\"name\"\n\"1\",\"Zoë\"\n2,\"李😀\"",
        "id, \"name\"\n1, \"Zoë\" \n2,李😀\n",
        "id;name\n1;Zoë\n;\n2;李😀\n",
        "id\tname\n1\tZoë\n\t\n2\t李😀\n",
        "id|name\n1|Zoë\n2|李😀\n",
        "sep=;\r\nid;name\r\n1;Zoë\r\n2;李😀\r\n",
        "SEP=,,\n\nid,name\n1,Zoë\n2,李😀\n",
        "sep=\t\nid\tname\n1\tZoë\n2\t李😀\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        for (enum csv_encoding encoding = CSV_UTF8; encoding <= CSV_UTF16BE; encoding++) {
            AUTO(buf_release) struct buf file = { 0 };

            encode(&file, forms[i], encoding);
            assert_reads_as(buf_data(&file), file.length, "[id][name]/[1][Zoë]/[2][李😀]/");
        }
    }
}

static void cells_keep_their_values(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "\xef\xbb\xbf\"a\",b\r\n1,2\r\n", "[a][b]/[1][2]/" },
        { "a,b\n\"x, \"\"y\"\"\",\"\"\"\"\n", "[a][b]/[x, \"y\"][\"]/" },
        { "a,b\n\"1\r\n\n,\r2\",3\n", "[a][b]/[1\r\n\n,\r2][3]/" },
        { "a, b \n 007 ,5\" disk\n", "[a][ b ]/[ 007 ][5\" disk]/" },
        { "a,b\n,1\n2,", "[a][b]/[][1]/[2][]/" },
        { "a,b\n1;2|3,4\t5\n", "[a][b]/[1;2|3][4\t5]/" },
        { "a,b\n", "[a][b]/" },
        { "a,a\n1,2\n", "[a][a]/[1][2]/" },
        { ",a\n0,x\n", "[][a]/[0][x]/" },
        { "a,\nx,\n", "[a][]/[x][]/" },
        { "a,b,\n1,2,note\n", "[a][b][]/[1][2][note]/" },
        /* Quotes make a row of an empty line. */
        { "a\n1\n\n\"\"\n2\n", "[a]/[1]/[]/[2]/" },
        { "a,b\n,\n\"\",\"\"\n", "[a][b]/[][]/" },
        /* The rows settle which delimiter a header means. */
        { "a, b;c\n1,5;2,5\n", "[a, b][c]/[1,5][2,5]/" },
        { "a;b,c\n1,2\n", "[a;b][c]/[1][2]/" },
        { "\"a,b\";c\n1,2;3\n", "[a,b][c]/[1,2][3]/" },
        { "sep=;\na,b;c\n1,2;3\n", "[a,b][c]/[1,2][3]/" },
        /* A single column. */
        { ";;\na\n1\n", "[a]/[1]/" },
        { "a\nx|y\n2\n3\n", "[a]/[x|y]/[2]/[3]/" },
        { "a\n\"x|y\"\n", "[a]/[x|y]/" },
        { "a\n1\t\n2\t\n", "[a]/[1\t]/[2\t]/" },
        { "sep=,\na\nx|y\n", "[a]/[x|y]/" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_reads_as(cases[i][0], strlen(cases[i][0]), cases[i][1]);
}

static void broken_and_ambiguous_files_are_refused_with_line_and_cause(UNUSED void **state)
{
    static const struct {
        const char *bytes;
        size_t length;
        const char *part;
    } cases[] = {
        { BYTES(""), "no header" },
        { BYTES("\xef\xbb\xbf\r\n,,\n"), "no header" },
        { BYTES("sep=;\n"), "no header" },
        { BYTES("\n1001,2024-01-31\n"), "line 2 holds only numbers" },
        { BYTES("\"\",\"\"\n1,2\n"), "line 1 holds only numbers or empty cells" },
        { BYTES("a,b\x01\n"), "line 1: the name of column 2 holds a control character" },
        { BYTES("a,b\n1,2\nsecret\n"), "line 3 has 1 cell, but the header on line 1 has 2" },
        { BYTES("a,b\r\"1\r\n\",2\r\rsecret,2,3"), "line 5 has 3 cells" },
        { BYTES("a\n1\n2\nsecret, x\n"), "line 4 has 2 cells" },
        { BYTES("a;b,c\n1;2\n3;4\nsecret\n"), "line 4 has 1 cell" },
        { BYTES("a,b\n1,\"secret\n2,3\n"), "line 2: a quote is never closed" },
        { BYTES("a,b\n1,\"secret\n2,\"x\"\n"), "line 2: a quote runs on to line 3" },
        { BYTES("a,b\n1,\"x\"secret\n"), "line 2: text follows the closing quote in column 2" },
        { BYTES("a,b\n1,2\nsecret\xd5\xc5,3\n"), "line 3: the text is not valid UTF-8" },
        { BYTES("a,b\n1,\"\n\xe9\"\n"), "line 3: the text is not valid UTF-8" },
        { BYTES("a\n\xc0\x80\n"), "line 2: the text is not valid UTF-8" },
        { BYTES("a\n\xed\xa0\x80\n"), "line 2: the text is not valid UTF-8" },
        { BYTES("a\n\xe6\x9d"), "line 2: the text is not valid UTF-8" },
        { BYTES("a\nsecret\0\n"), "line 2: a NUL byte" },
        { BYTES("x\0\n\0"), "UTF-16 without a byte order mark" },
        { BYTES("\xff\xfex\0\n\0\x3d\xd8x\0"), "line 2: the text is not valid UTF-16" },
        { BYTES("\xff\xfex\0\n\0y"), "line 2: the text is not valid UTF-16" },
        { BYTES("\xff\xfe\0\0x\0\0\0"), "UTF-32" },
        { BYTES("PK\x03\x04secret"), ".xlsx" },
        { BYTES("\xd0\xcf\x11\xe0\xa1\xb1"), ".xls " },
        { BYTES("\x1f\x8b\x08"), "gzip" },
        { BYTES("a,b;c\n1,2;3\n"), "line 1: the delimiter could be comma or semicolon" },
        { BYTES("sep=:\na:b\n"), "line 1: sep= must name" },
        { BYTES("secret report\n\na;b\n1;2\n"), "line 1 has one cell, but the rows from line 3" },
        { BYTES("secret report,,\n,,\na,b,c\n1,2,3\n"), "remove any title above the header" },
        { BYTES("secret,,secret,\na,b,c,d\n"), "line 1 has no name for many of the columns" },
        { BYTES("Report, secret\na;b\n1;2\n"), "remove any title above the header" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_refused(cases[i].bytes, cases[i].length, ERROR_INVALID, cases[i].part);
}

static void a_chunk_can_end_anywhere(UNUSED void **state)
{
    static const char tail[] = ",é\r\n\"\"\"\r\n😀\" ,  李\r\n";

    for (enum csv_encoding encoding = CSV_UTF8; encoding <= CSV_UTF16BE; encoding++) {
        for (size_t shift = 0; shift < sizeof tail + 8; shift++) {
            AUTO(buf_release) struct buf text = { 0 };
            AUTO(buf_release) struct buf file = { 0 };
            AUTO(buf_release) struct buf expected = { 0 };
            size_t padding = CSV_CHUNK_BYTES / (encoding == CSV_UTF8 ? 1 : 2) - shift;

            buf_append_text(&text, "a,b\n");
            repeat(&text, "x", padding);
            buf_append_text(&text, tail);
            encode(&file, buf_text(&text), encoding);
            buf_printf(&expected, "[a][b]/[%.*s][é]/[\"\r\n😀][  李]/", (int)padding,
                       buf_text(&text) + strlen("a,b\n"));
            assert_reads_as(buf_data(&file), file.length, buf_text(&expected));

            buf_clear(&file);
            buf_append_text(&text, "ragged");
            encode(&file, buf_text(&text), encoding);
            assert_refused(buf_data(&file), file.length, ERROR_INVALID, "line 5 has 1 cell");
        }
    }
}

static void each_limit_can_be_reached_but_not_passed(UNUSED void **state)
{
    static const struct {
        const char *before, *repeated, *after;
        size_t most;
        const char *part;
    } cases[] = {
        { "a", ",b", "\n", CSV_MAX_COLUMNS - 1, "line 1: the row is past the limit of 16384" },
        { "a,", "b", "\n", CSV_HEADER_MAX_BYTES - 3, "line 1: the header is past the limit" },
        { "a,b\n1,", "x", "\n", CSV_ROW_MAX_BYTES - 3, "line 2: the row is past the limit" },
        { "a\n\"", "x", "\"\n", CSV_ROW_MAX_BYTES - 1, "line 2: a quote is still open" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(buf_release) struct buf start = { 0 };
        AUTO(buf_release) struct buf file = { 0 };
        AUTO(buf_release) struct buf got = { 0 };
        struct error err;

        buf_append_text(&start, cases[i].before);
        repeat(&start, cases[i].repeated, cases[i].most);
        buf_printf(&file, "%s%s", buf_text(&start), cases[i].after);
        assert_ok(render(buf_data(&file), file.length, &got, &err));

        buf_printf(&start, "%s%s", cases[i].repeated, cases[i].after);
        assert_refused(buf_data(&start), start.length, ERROR_LIMIT, cases[i].part);
    }
}

static void any_bytes_are_read_as_text_or_refused_by_name(UNUSED void **state)
{
    static const char alphabet[] = "aaab1,,,;\t|\"\"\n\n\r \xc3\xa9";
    uint64_t seed = 1;

    for (int round = 0; round < 1000; round++) {
        AUTO(buf_release) struct buf got = { 0 };
        char file[16];
        size_t length = test_random(&seed, sizeof file);
        struct error err;

        for (size_t i = 0; i < length; i++)
            file[i] = alphabet[test_random(&seed, sizeof alphabet)];
        if (render(file, length, &got, &err) < 0) {
            assert_contains(err.message, "t.csv: ");
        } else {
            AUTO(json_release) json_t *text = json_string(buf_text(&got));

            assert_int_equal(json_string_length(text), got.length);
        }
    }
}

static void trimming_removes_unicode_space_at_the_ends_only(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "", "" },         { " \t\r\n", "" },
        { " a b ", "a b" }, { "\u00a0李\u3000四\u3000", "李\u3000四" },
        { "à", "à" }, /* its last byte is that of a no-break space */
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct csv_cell got = csv_cell_trim((struct csv_cell){ cases[i][0], strlen(cases[i][0]) });

        assert_int_equal(got.length, strlen(cases[i][1]));
        assert_memory_equal(got.text, cases[i][1], got.length);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(everyday_forms_read_like_the_clean_file),
        cmocka_unit_test(cells_keep_their_values),
        cmocka_unit_test(broken_and_ambiguous_files_are_refused_with_line_and_cause),
        cmocka_unit_test(a_chunk_can_end_anywhere),
        cmocka_unit_test(each_limit_can_be_reached_but_not_passed),
        cmocka_unit_test(any_bytes_are_read_as_text_or_refused_by_name),
        cmocka_unit_test(trimming_removes_unicode_space_at_the_ends_only),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
