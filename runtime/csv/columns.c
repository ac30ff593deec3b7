#include "runtime/csv/columns.h"

#include <string.h>
#include <utf8proc.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "runtime/csv/row.h"

#define SHOWN_NAME_MAX_BYTES 80
#define SHOWN_LIST_MAX_BYTES 400

static const char *column_name(const json_t *columns, size_t index)
{
    const char *name = json_string_value(json_array_get(columns, index));

    return name ? name : "";
}

/* The name without its case, its surrounding spaces and its way of composing accents. */
static char *fold(const char *name)
{
    AUTO(memory_release) uint8_t *folded = NULL;
    utf8proc_ssize_t length =
        utf8proc_map((const uint8_t *)name, 0, &folded,
                     UTF8PROC_NULLTERM | UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_CASEFOLD);

    if (length < 0)
        return xstrdup(name);

    struct csv_cell trimmed = csv_cell_trim((struct csv_cell){ (char *)folded, (size_t)length });
    return xstrndup(trimmed.text, trimmed.length);
}

/* The positions of the columns whose names have the same form as `wanted`, or NULL. */
static json_t *find_matches(const json_t *columns, json_t **index, const char *wanted,
                            char *(*form)(const char *))
{
    AUTO(memory_release) char *target = form(wanted);

    if (!*index) {
        *index = json_object();
        for (size_t i = 0; i < json_array_size(columns); i++) {
            AUTO(memory_release) char *name = form(column_name(columns, i));

            if (!json_object_get(*index, name))
                json_object_set_new(*index, name, json_array());
            json_array_append_new(json_object_get(*index, name), json_integer((json_int_t)i));
        }
    }
    return json_object_get(*index, target);
}

static size_t position_at(const json_t *matches, size_t index)
{
    return (size_t)json_integer_value(json_array_get(matches, index));
}

static json_t *best_matches(struct column_finder *finder, const char *wanted)
{
    json_t *exact = find_matches(finder->columns, &finder->exact, wanted, xstrdup);

    return exact ? exact : find_matches(finder->columns, &finder->folded, wanted, fold);
}

const char *column_finder_resolve(struct column_finder *finder, const char *wanted)
{
    json_t *matches = best_matches(finder, wanted);

    return json_array_size(matches) == 1 ? column_name(finder->columns, position_at(matches, 0))
                                         : NULL;
}

void column_finder_release(struct column_finder *finder)
{
    json_release(&finder->exact);
    json_release(&finder->folded);
}

static void append_name(struct buf *out, const char *name)
{
    size_t length = strnlen(name, SHOWN_NAME_MAX_BYTES);

    while (length > 0 && (name[length] & 0xc0) == 0x80)
        length--;
    buf_append_text(out, "\"");
    text_append_printable(out, name, length);
    buf_append_text(out, name[length] ? "...\"" : "\"");
}

static int refuse_missing(const json_t *columns, const char *wanted, struct error *err)
{
    AUTO(buf_release) struct buf text = { 0 };
    struct suggestion nearest = { .word = wanted };
    size_t count = json_array_size(columns), shown = 0;

    append_name(&text, wanted);
    for (size_t i = 0; i < count; i++)
        suggestion_consider(&nearest, column_name(columns, i));
    if (nearest.best) {
        buf_append_text(&text, " (did you mean ");
        append_name(&text, nearest.best);
        buf_append_text(&text, "?)");
    }
    for (size_t start = text.length; shown < count && text.length - start < SHOWN_LIST_MAX_BYTES;
         shown++) {
        buf_append_text(&text, shown == 0 ? "; the columns are " : ", ");
        append_name(&text, column_name(columns, shown));
    }
    if (shown < count)
        buf_printf(&text, " and %zu more", count - shown);
    return error_set(err, ERROR_NOT_FOUND, "no column %s", buf_text(&text));
}

int column_finder_find(struct column_finder *finder, const char *wanted, size_t *out,
                       struct error *err)
{
    AUTO(buf_release) struct buf shown = { 0 };
    json_t *matches = best_matches(finder, wanted);

    if (!matches)
        return refuse_missing(finder->columns, wanted, err);
    if (json_array_size(matches) > 1) {
        append_name(&shown, wanted);
        return error_set(err, ERROR_INVALID, "columns %zu and %zu both match %s; rename one",
                         position_at(matches, 0) + 1, position_at(matches, 1) + 1,
                         buf_text(&shown));
    }
    *out = position_at(matches, 0);
    return 0;
}

int table_find_column(const json_t *columns, const char *wanted, size_t *out, struct error *err)
{
    AUTO(column_finder_release) struct column_finder finder = { columns };

    return column_finder_find(&finder, wanted, out, err);
}
