#include "runtime/csv/writer.h"

#include <sys/mman.h>

#include "runtime/base/fs.h"
#include "runtime/csv/reader.h"
#include "tests/support/test.h"

#define MAX_WIDTH 3
#define MAX_HEIGHT 5

static void only_what_needs_quotes_gets_them(UNUSED void **state)
{
    static const struct {
        void (*append)(struct buf *out, const struct csv_row *row);
        const char *cells[MAX_WIDTH], *line;
    } cases[] = {
        { csv_append_row, { "007", " é ", "" }, "007, é ,\n" },
        { csv_append_row, { "a,b", "\"c\"", "d\r\n" }, "\"a,b\",\"\"\"c\"\"\",\"d\r\n\"\n" },
        { csv_append_row, { "a;b", "c|d\t" }, "a;b,c|d\t\n" },
        { csv_append_row, { "a;b" }, "\"a;b\"\n" },
        { csv_append_row, { "" }, "\"\"\n" },
        { csv_append_row, { "", " " }, "\"\", \n" },
        { csv_append_header, { "id", "a;b" }, "id,\"a;b\"\n" },
        { csv_append_header, { "sep=", "" }, "\"sep=\",\n" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(buf_release) struct buf out = { 0 };
        struct csv_cell cells[MAX_WIDTH];
        size_t count = 0;

        for (; count < MAX_WIDTH && cases[i].cells[count]; count++)
            cells[count] =
                (struct csv_cell){ cases[i].cells[count], strlen(cases[i].cells[count]) };
        cases[i].append(&out, &(struct csv_row){ cells, count });
        assert_string_equal(buf_text(&out), cases[i].line);
    }
}

struct table {
    size_t width, height;
    struct buf text[MAX_HEIGHT][MAX_WIDTH];
    struct csv_cell cells[MAX_HEIGHT][MAX_WIDTH];
};

static void table_release(struct table *table)
{
    for (size_t y = 0; y < table->height; y++)
        for (size_t x = 0; x < table->width; x++)
            buf_release(&table->text[y][x]);
}

static void table_fill(struct table *table, uint64_t *seed)
{
    static const char *const pieces[] = {
        "a", "1", " ", ",", ";", "\t", "|", "\"", "\n", "\r", "é", "😀", "\xef\xbb\xbf", "sep=",
    };

    table->width = 1 + test_random(seed, MAX_WIDTH);
    table->height = 1 + test_random(seed, MAX_HEIGHT);
    for (size_t y = 0; y < table->height; y++) {
        for (size_t x = 0; x < table->width; x++) {
            struct buf *text = &table->text[y][x];

            for (uint32_t left = test_random(seed, 4); left > 0; left--)
                buf_append_text(text, pieces[test_random(seed, ARRAY_SIZE(pieces))]);
            if (y == 0)
                buf_append_text(text, "name");
            table->cells[y][x] = (struct csv_cell){ buf_text(text), text->length };
        }
    }
}

static void assert_row_is(const struct csv_row *row, const struct table *table, size_t y)
{
    assert_int_equal(row->count, table->width);
    for (size_t x = 0; x < table->width; x++) {
        assert_int_equal(row->cells[x].length, table->cells[y][x].length);
        assert_memory_equal(row->cells[x].text, table->cells[y][x].text, row->cells[x].length);
    }
}

static void what_is_written_reads_back_the_same(UNUSED void **state)
{
    uint64_t seed = 2;

    for (int round = 0; round < 1000; round++) {
        AUTO(fd_release) int fd = memfd_create("table", MFD_CLOEXEC);
        AUTO(csv_reader_release) struct csv_reader *reader = NULL;
        AUTO(table_release) struct table table = { 0 };
        AUTO(buf_release) struct buf file = { 0 };
        struct csv_row row;
        struct error err;

        table_fill(&table, &seed);
        csv_append_header(&file, &(struct csv_row){ table.cells[0], table.width });
        for (size_t y = 1; y < table.height; y++)
            csv_append_row(&file, &(struct csv_row){ table.cells[y], table.width });
        assert_int_equal(fd_write_all(fd, buf_data(&file), file.length), 0);

        assert_ok(csv_reader_open(fd, buf_text(&file), &reader, &err));
        assert_row_is(csv_reader_header(reader), &table, 0);
        for (size_t y = 1; y < table.height; y++) {
            assert_int_equal(csv_reader_next(reader, &row, &err), 1);
            assert_row_is(&row, &table, y);
        }
        assert_int_equal(csv_reader_next(reader, &row, &err), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_needs_quotes_gets_them),
        cmocka_unit_test(what_is_written_reads_back_the_same),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
