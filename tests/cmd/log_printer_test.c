#include "cmd/log_printer.h"

#include "tests/support/test.h"

#define PIECES_MAX 4

static void logs_are_printed_by_whole_lines_however_they_come(UNUSED void **state)
{
    static const struct {
        bool escapes;
        const char *pieces[PIECES_MAX]; /* a letter for the log, and then its bytes */
        const char *printed;
    } cases[] = {
        { false, { "aone\n\033[2J\xff", "atwo" }, "one\n\033[2J\xfftwo" },
        { true, { "a\033[2J\tcaf\xc3", "a\xa9\r\n" }, "\\u001b[2J\tcaf\u00e9\\r\n" },
        { false,
          { "aone\ntw", "bthree\n", "ao\nend", "blast" },
          "one\n\n==> b <==\nthree\n\n==> a <==\ntwo\nend\n\n==> b <==\nlast" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(memory_release) char *text = NULL;
        size_t length;
        AUTO(log_printer_release)
        struct log_printer printer = { open_memstream(&text, &length), cases[i].escapes };

        for (size_t j = 0; j < PIECES_MAX && cases[i].pieces[j]; j++) {
            const char *piece = cases[i].pieces[j], name[] = { piece[0], '\0' };

            log_printer_add(&printer, log_printer_open(&printer, name, name), piece + 1,
                            strlen(piece + 1));
        }
        MAP_FOREACH(entry, &printer.logs)
            log_printer_finish(&printer, entry->value);
        fclose(printer.to);
        assert_string_equal(text, cases[i].printed);
    }
}

static void a_line_with_no_end_is_not_held_without_limit(UNUSED void **state)
{
    AUTO(log_printer_release) struct log_printer printer = { fopen("/dev/null", "we") };
    struct printed_log *log = log_printer_open(&printer, "a", "a");

    for (int i = 0; i < 3 * LOG_PENDING_MAX_BYTES; i++) {
        log_printer_add(&printer, log, "x", 1);
        assert_true(log->pending.length <= LOG_PENDING_MAX_BYTES);
    }
    assert_int_equal(log->offset, 3 * LOG_PENDING_MAX_BYTES);
    fclose(printer.to);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(logs_are_printed_by_whole_lines_however_they_come),
        cmocka_unit_test(a_line_with_no_end_is_not_held_without_limit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
