#include "cmd/print.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "cmd/args.h"
#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/base/text.h"

#define COLUMNS_MAX 12
#define LIST_SHOWN_MAX 8

void print_line(FILE *to, const char *format, ...)
{
    AUTO(buf_release) struct buf line = { 0 };
    AUTO(memory_release) char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = xstrdup(format);
    va_end(arguments);
    text_append_printable(&line, text, strlen(text));
    fprintf(to, "%s\n", buf_text(&line));
}

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
    putchar('\n');
}

void print_json_line(const json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    putchar('\n');
}

void print_warnings(const json_t *data)
{
    JSON_FOREACH(warning, json_object_get(data, "warnings"))
        print_line(stderr, "Warning: %s.", json_string_value(warning));
}

int print_flush(struct error *err)
{
    return fflush(stdout) != 0 || ferror(stdout) ? error_errno(err, "write to stdout") : 0;
}

struct short_text format_count(int64_t count)
{
    struct short_text out = { "" };
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, MAX(count, 0));

    for (int from = 0, to = 0; from < length; from++) {
        if (from > 0 && (length - from) % 3 == 0)
            out.text[to++] = ',';
        out.text[to++] = digits[from];
    }
    return out;
}

static void append_list(struct buf *out, const json_t *list, size_t max)
{
    JSON_FOREACH(entry, list) {
        if (entry_index == max) {
            buf_printf(out, " and %zu more", json_array_size(list) - max);
            break;
        }
        buf_printf(out, "%s%s", entry_index ? ", " : "", json_string_value(entry));
    }
}

void list_append_some(struct buf *out, const json_t *list)
{
    append_list(out, list, LIST_SHOWN_MAX);
}

static void append_cell(struct buf *out, const json_t *item, const struct column *column,
                        size_t list_max)
{
    AUTO(buf_release) struct buf raw = { 0 };
    json_t *value = json_object_get(item, column->key);
    const char *suffix = strrchr(column->key, '_');

    if (json_is_string(value))
        buf_append_text(&raw, json_string_value(value));
    else if (json_is_integer(value) && text_equal(suffix, "_ms"))
        buf_append_text(&raw, timestamp_seconds(json_integer_value(value)).text);
    else if (json_is_integer(value))
        buf_printf(&raw, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_boolean(value))
        buf_append_text(&raw, json_is_true(value) ? "yes" : "no");
    else if (json_array_size(value))
        append_list(&raw, value, list_max);
    else
        buf_append_text(&raw, column->absent ? column->absent : "-");
    text_append_printable(out, buf_text(&raw), raw.length);
}

/* With `item` NULL, the titles. Widens `widths` instead of printing, if `to` is NULL. */
static void lay_out_row(FILE *to, const json_t *item, const struct column *columns, int *widths)
{
    for (size_t i = 0; columns[i].title && i < COLUMNS_MAX; i++) {
        AUTO(buf_release) struct buf cell = { 0 };

        if (item)
            append_cell(&cell, item, &columns[i], LIST_SHOWN_MAX);
        else
            buf_append_text(&cell, columns[i].title);
        if (!to)
            widths[i] = MAX(widths[i], (int)cell.length);
        else if (columns[i + 1].title)
            fprintf(to, "%-*s  ", widths[i], buf_text(&cell));
        else
            fprintf(to, "%s\n", buf_text(&cell));
    }
}

void print_items(const struct args *args, const json_t *items, const struct column *columns,
                 const char *none)
{
    int widths[COLUMNS_MAX] = { 0 };

    if (args_has(args, "json")) {
        print_json(items);
    } else if (json_array_size(items) == 0) {
        print_line(stderr, "%s", none);
    } else {
        for (int pass = 0; pass < 2; pass++) {
            lay_out_row(pass ? stdout : NULL, NULL, columns, widths);
            JSON_FOREACH(item, items)
                lay_out_row(pass ? stdout : NULL, item, columns, widths);
        }
    }
}

void print_fields(const json_t *item, const struct column *columns)
{
    for (; columns->title; columns++) {
        AUTO(buf_release) struct buf cell = { 0 };

        append_cell(&cell, item, columns, SIZE_MAX);
        if (json_object_get(item, columns->key) || columns->absent)
            printf("%-12s %s\n", columns->title, buf_text(&cell));
    }
}
